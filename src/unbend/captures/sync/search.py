"""Finding a piece of the recording in the input, at any delay and frequency, mirrored or not."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from unbend.captures.sync.recording import Curve, Recording
from unbend.captures.sync.stimulus import Stimulus, block_powers, loud_stretch, on_power
from unbend.measure import spectrum
from unbend.measure.blocks import BLOCK
from unbend.signals import Samples

_CERTAIN = 0.7


@dataclass(frozen=True)
class Match:
    """Where a piece of the recording was found.

    Args:
        recording: With a first estimate of delay, frequency and mirror.
        index: Of the input, at the middle of the piece.
        coherence: The part of the piece's power that the input explains by a gain alone.
        significant: Whether that is more than chance would give.
    """

    recording: Recording
    index: int
    coherence: float
    significant: bool


@dataclass(frozen=True)
class _Guess:
    start: int
    frequency: float = 0.0
    mirrored: bool = False
    coherence: float = 0.0


def centred(recording: Recording) -> Recording:
    """The recording, tuned to where its power lies if it is wider than the input's band."""
    if not (recording.is_complex and (recording.one_sided or recording.ratio > 1)):
        return recording
    loud = loud_stretch(recording.raw)
    power = spectrum(loud - loud.mean())
    turns = 1 if np.iscomplexobj(loud) else 2
    mean = np.sum(power.density * np.exp(2j * np.pi * turns * power.frequency))
    return replace(recording, phase=Curve(slope=float(np.angle(mean) / (2 * np.pi) % 1 / turns)))


def search(x: Stimulus, recording: Recording, start: int, stop: int) -> Match:
    """The best match for a few pieces of the raw samples from `start` up to `stop`."""
    start, stop = math.ceil(start / recording.ratio), math.floor(stop / recording.ratio)
    length = int(min(max(4096, 1024 * x.oversampling), BLOCK, max(len(x), 2048), stop - start))
    hypotheses = len(x) * (length if recording.is_complex else 1)
    chance = min(0.8, -math.expm1(-(math.log(hypotheses) + 10) * x.oversampling / length))
    best, where = _Guess(start), start
    for place in _places(recording, start, stop, length):
        probe = recording.read(place, place + length)
        if (guess := _locate(x, probe, place)).coherence > best.coherence:
            best, where = guess, place
        if best.coherence > max(chance, 0.3):
            break
    tuning = -recording.phase.slope if best.mirrored else recording.phase.slope
    found = replace(
        recording,
        delay=Curve(where - best.start),
        phase=Curve(slope=math.remainder(tuning + best.frequency / recording.ratio, 1)),
        receiver=replace(
            recording.receiver,
            mirrored=best.mirrored,
            dc=recording.receiver.dc.conjugate() if best.mirrored else recording.receiver.dc,
        ),
    )
    return Match(found, best.start + length // 2, best.coherence, best.coherence > max(chance, 0.1))


def _places(recording: Recording, start: int, stop: int, length: int) -> list[int]:
    """Where to take pieces: the middle of what is not idle, then its ends and its quarters."""
    size = max(16, length // 4)
    raw = recording.raw[int(start * recording.ratio) : int(stop * recording.ratio)]
    powers = block_powers(raw, max(1, int(size * recording.ratio)))
    powers = np.convolve(powers, np.ones(min(4, len(powers))), "valid")
    on = np.flatnonzero(powers >= 0.7 * on_power(powers))
    chosen = on[(np.array([0.5, 0, 1, 0.25, 0.75]) * (len(on) - 1)).astype(int)]
    # A short burst in a long, noisy recording holds little of its energy.
    chosen = np.append(chosen, powers.argmax())
    return list(dict.fromkeys(min(start + size * int(block), stop - length) for block in chosen))


def _locate(x: Stimulus, probe: Samples, expected: int) -> _Guess:
    probe = probe.astype(np.result_type(probe, float))
    probe = probe - probe.mean()
    best = _Guess(expected)
    if not probe.std():
        return best
    probe /= probe.std()
    windows = [(expected - BLOCK // 2, BLOCK)] if len(x) > 2 * BLOCK else []
    for first, count in [*windows, (expected - len(x) // 2, len(x))]:
        for mirrored, start in _candidates(x, probe, first, count):
            guess = _tuned(x, probe, start, mirrored)
            # Symmetric signals match in several ways, of which the plainest comes first.
            if guess.coherence > 1.05 * best.coherence:
                best = guess
            if best.coherence > _CERTAIN:
                return best
    return best


def _candidates(x: Stimulus, probe: Samples, first: int, count: int) -> Iterator[tuple[bool, int]]:
    """Likely starts. A product of two samples a gap apart does not turn with the frequency."""
    length = len(probe)
    size = fft.next_fast_len(length + min(count, 7 * length), real=True)
    hop = size - length + 1
    is_complex = np.iscomplexobj(probe)
    # Real tones that the device turned match a tenth worse in step than at some far delay.
    toll = 0.03 if not is_complex and x.tonal else 0.003
    short = math.ceil(x.oversampling / 2)
    for gap in (0, min(3 * short, length // 8), min(short, length // 8)) if is_complex else (0,):
        piece = _product(probe, gap)
        kinds = [piece, piece.conj()] if is_complex else [piece]
        patterns = [fft.fft((k - k.mean()).astype(np.complex64), size).conj() for k in kinds]
        peaks = [(0.0, first)] * len(patterns)
        batch = hop * max(1, 4 * BLOCK // size)
        for start in range(first, first + count, batch):
            lags = min(batch, first + count - start)
            stretch = x.read(start, start + math.ceil(lags / hop) * hop + length - 1 + gap)
            stretch = ((stretch - x.mean) / math.sqrt(x.power)).astype(np.complex64)
            spectra = fft.fft(sliding_window_view(_product(stretch, gap), size)[::hop])
            for kind, pattern in enumerate(patterns):
                match = abs(fft.ifft(spectra * pattern)[:, :hop]).reshape(-1)[:lags]
                if count <= 2 * BLOCK:
                    # A few tones match at many delays, of which the shortest is the likeliest.
                    match *= 1 - toll * np.log1p(abs(start + np.arange(lags) - first - count // 2))
                peaks[kind] = max(peaks[kind], (float(match.max()), start + int(match.argmax())))
        yield from ((bool(kind), start) for kind, (_, start) in enumerate(peaks))


def _product(samples: Samples, gap: int) -> Samples:
    return samples[gap:] * samples[:-gap].conj() if gap else samples


def _tuned(x: Stimulus, probe: Samples, start: int, mirrored: bool) -> _Guess:
    """The frequency offset at which the probe best matches the input from `start` on."""
    sent = x.read(start, start + len(probe))
    sent -= sent.mean()
    beat = (probe.conj() if mirrored else probe) * sent.conj()
    scale = len(probe) ** 2 * max(sent.var(), 1e-9 * x.power)
    if not np.iscomplexobj(probe):
        return _Guess(start, coherence=float(beat.sum() ** 2 / scale))
    power = abs(fft.fft(beat, fft.next_fast_len(8 * len(beat)))) ** 2
    line = int(power.argmax())
    cycles = (line + vertex(power.take([line - 1, line, line + 1], mode="wrap"))) / len(power)
    return _Guess(start, math.remainder(cycles, 1), mirrored, float(power[line] / scale))


def vertex(three: Samples) -> float:
    """Where a parabola through three evenly spaced values peaks, from the middle one."""
    bend = three[0] - 2 * three[1] + three[2]
    return float(np.clip((three[0] - three[2]) / (2 * bend), -1, 1)) if bend < 0 else 0.0
