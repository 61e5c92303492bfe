"""Time and memory of `align` on a long capture, in units of one FFT of that length.

Run as `python benchmarks/alignment.py [SAMPLES]`. The target is ten FFTs for 10 M samples.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np
from scipy import fft

from unbend import Capture
from unbend.captures import align
from unbend.signals import Samples


def seconds(job: Callable[[], object]) -> float:
    """The best of three runs."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def captures(length: int) -> Iterator[tuple[str, Capture]]:
    """A compressing amplifier in complex64, five times oversampled, behind several benches."""
    rng = np.random.default_rng(0)

    def noise(size: int) -> Samples:
        return rng.standard_normal(2 * size, np.float32).view(np.complex64)

    def output(x: Samples, delay: float) -> Samples:
        lines = fft.fft(x / np.sqrt(1 + abs(x) ** 2))
        lines *= np.exp(-2j * np.pi * delay * fft.fftfreq(len(x)))
        return fft.ifft(lines, overwrite_x=True)

    def heard(y: Samples) -> Samples:
        return y + 1e-3 * noise(len(y))

    x = fft.ifft(noise(length) * (abs(fft.fftfreq(length)) < 0.1))
    x /= abs(x).max()
    yield "a delay of 37 samples", Capture(x, heard(output(x, 37)))
    yield "a delay of 37.4 samples", Capture(x, heard(output(x, 37.4)))
    y = output(x, 0.3 * length + 0.4)
    yield "a delay of 30 % of the length", Capture(x, heard(y))
    # Fifty more samples in the same loop are a clock that runs fast.
    lines = np.insert(fft.fft(y), length // 2, np.zeros(50))
    y = fft.ifft(lines)[:length]
    y *= np.exp(2j * np.pi * 0.013 * np.arange(length))
    yield "that, mirror, DC, frequency and clock offset", Capture(x, heard(y).conj() + 0.02)
    x = fft.ifft(noise(length // 100) * (abs(fft.fftfreq(length // 100)) < 0.1))
    x /= abs(x).max()
    yield "100 repeats", Capture(x, heard(np.tile(output(x, 37.4), 100)))


def main(length: int = 10_000_000) -> None:
    print(f"{length:,} samples of complex64")
    print(f"{'Bench':46}{'align, s':>10}{'FFT, s':>8}{'FFTs':>7}{'Copies of y':>13}")
    for name, capture in captures(length):
        transform = seconds(lambda capture=capture: fft.fft(capture.y))
        taken = seconds(lambda capture=capture: align(capture))
        tracemalloc.start()
        align(capture)
        copies = tracemalloc.get_traced_memory()[1] / capture.y.nbytes
        tracemalloc.stop()
        print(f"{name:46}{taken:10.2f}{transform:8.2f}{taken / transform:7.1f}{copies:13.2f}")


if __name__ == "__main__":
    main(*(int(float(argument)) for argument in sys.argv[1:]))
