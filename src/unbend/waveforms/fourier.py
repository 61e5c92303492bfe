"""Between a long loop and some bands of its spectral lines, without holding its whole spectrum.

An FFT needs several times its own length in memory. So a long loop is taken as P interleaved
phases, and X[k] is the sum over p of  exp(-2 pi j k p / N) FFT(x[p::P])[k].
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from unbend.signals import Samples

_LONGEST_FFT, _MOST_PHASES, _RUN = 1 << 18, 64, 1 << 14


def lines_of(
    read: Callable[[slice], Samples], length: int, bands: Sequence[range], dtype: type = complex
) -> list[Samples]:
    """`fft(x)[band]` for each band. `read` gives a slice of x, which has `length` samples."""
    count = _phases(length)
    found: list[Samples] = [np.zeros(len(band), dtype) for band in bands]
    for phase in range(count):
        spectrum = np.fft.fft(read(slice(phase, length, count)).astype(complex, copy=False))
        for band, lines in zip(bands, found, strict=True):
            for run, place, turn in _runs(band, len(spectrum), -phase / length):
                lines[run] += spectrum[place] * turn
    return found


def loop_of(bands: Sequence[tuple[range, Samples]], length: int, dtype: type = complex) -> Samples:
    """The inverse FFT of the spectrum that has these amplitudes in these bands."""
    count = _phases(length)
    x: Samples = np.empty(length, dtype)
    for phase in range(count):
        spectrum = np.zeros(length // count, complex)
        for band, lines in bands:
            for run, place, turn in _runs(band, len(spectrum), phase / length):
                spectrum[place] += lines[run] * turn
        x[phase::count] = np.fft.ifft(spectrum, out=spectrum) / count
    return x


def turn_in_place(lines: Samples, cycles: float) -> None:
    """Turn each line by so many cycles more than the one before, and the middle one not at all."""
    band = range(-(len(lines) // 2), len(lines) - len(lines) // 2)
    for run, _, turn in _runs(band, len(lines), cycles):
        lines[run] *= turn


def _phases(length: int) -> int:
    divisors = [n for n in range(1, _MOST_PHASES + 1) if length % n == 0]
    return next((n for n in divisors if length <= n * _LONGEST_FFT), divisors[-1])


def _runs(band: range, size: int, cycles: float) -> Iterator[tuple[slice, slice, Samples]]:
    """Runs of lines k: where in the band, where modulo `size`, and exp(2 pi j k cycles)."""
    ramp, done = np.exp(2j * np.pi * cycles * np.arange(min(_RUN, len(band)))), 0
    while done < len(band):
        place = band[done] % size
        count = min(_RUN, len(band) - done, size - place)
        turn = ramp[:count] * np.exp(2j * np.pi * cycles * band[done])
        yield slice(done, done + count), slice(place, place + count), turn
        done += count
