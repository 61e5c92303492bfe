"""Following a match along the recording, to learn how far it holds and how it drifts."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from unbend.captures.sync.recording import Curve, Recording
from unbend.captures.sync.search import Match, vertex
from unbend.captures.sync.stimulus import Stimulus
from unbend.captures.sync.trends import jumps, longest_clear, trend
from unbend.signals import Samples

FASTEST_DRIFT = 1e-3


@dataclass(frozen=True)
class Run:
    """An unbroken stretch of the recording: the response to the input from `start` up to `stop`.

    The indices go on counting where the input loops. `broken` says that a fault cut it short.
    """

    recording: Recording
    start: int
    stop: int
    broken: bool = False

    def __len__(self) -> int:
        return max(0, self.stop - self.start)


def follow(x: Stimulus, match: Match) -> Run:
    """The longest unbroken stretch around a match, with its delay and phase roughly known."""
    recording = match.recording
    starts, length = x.spread(*recording.span())
    middle = min(int(np.searchsorted(starts, match.index - length // 2)), len(starts) - 1)
    before, lost_before = _walk(x, match, starts[:middle][::-1], length)
    after, lost_after = _walk(x, match, starts[middle:], length)
    if not before + after:
        if lost_before is not None or lost_after is not None:
            return Run(recording, 0, 0, broken=True)
        first, stop = recording.span()
        seam = match.index // len(x) * len(x)
        return Run(recording, max(first, seam), min(stop, seam + len(x)))
    at, delays, phases, weights = np.array(before[::-1] + after).T
    # A real signal is followed by its envelope, which is blunt if the band is narrow. Smaller
    # jumps show in its carrier, once a model of the device is there to compare with.
    smallest = max(1 / max(1, recording.ratio), 0 if recording.is_complex else x.oversampling / 8)
    kept = longest_clear(at, jumps(at, delays, smallest, fewest=3))
    jumped = (kept.start > 0, kept.stop < len(at))
    at, delays, phases, weights = at[kept], delays[kept], phases[kept], weights[kept]
    # The excerpt next to a fault may hold a part of it.
    inner = slice(lost_before is not None, len(at) - (lost_after is not None))
    inner = inner if len(at) > 4 else slice(None)
    centres, powers = at[inner] + length // 2, weights[inner]
    recording = retimed(
        x, recording, centres, delays[inner], phases[inner], (powers, powers), (0.05, 0)
    )
    first, last = int(at[0]), int(at[-1]) + length
    start, cut_start = first, True
    stop, cut_stop = last, True
    if not jumped[0]:
        start, cut_start = _end(x, recording, last=first, length=-length, lost=lost_before)
    if not jumped[1]:
        stop, cut_stop = _end(x, recording, last=last, length=length, lost=lost_after)
    return Run(recording, start, stop, cut_start or cut_stop)


def retimed(
    x: Stimulus,
    recording: Recording,
    at: Samples,
    delays: Samples,
    phases: Samples,
    weights: tuple[Samples, Samples],
    negligible: tuple[float, float],
) -> Recording:
    """The recording with the trends of further delays and phases (in cycles) taken into it.

    `weights` and `negligible` are for the delays and for the phases, as `trend` takes them.
    The weights of the phases are the powers of the excerpts.
    """
    levels = x.levels(at, weights[1])
    delay = trend(at, recording.delay(at) + delays, weights[0], negligible[0], levels)
    if not recording.is_complex:
        return replace(recording, delay=delay)
    times = recording.ratio * (at + delay(at))
    turned = recording.phase(times) + np.unwrap(phases, period=1)
    phase = trend(times, turned, weights[1], negligible[1], levels, x.heating(at))
    if len(at) < 4 and abs(recording.frequency) * len(recording.raw) > 0.05:
        phase = recording.phase
    return replace(recording, delay=delay, phase=replace(phase, offset=0.0))


def _walk(
    x: Stimulus, match: Match, starts: Samples, length: int
) -> tuple[list[tuple[float, ...]], int | None]:
    """Start, delay, phase and weight of each excerpt in turn, and where the match was lost."""
    found: list[tuple[float, ...]] = []
    misses: list[int] = []
    first, stop = match.recording.span()
    previous, delay = match.index, 0.0
    noise = x.power * (1 / min(match.coherence, 1) - 1)
    for start, sent in zip(starts.tolist(), x.excerpts(starts, length), strict=True):
        there = start + round(delay)
        power = float(sent.var())
        expected = power / (power + noise) if power else 0
        if not first - 8 <= there <= stop + 8 - length or expected < 0.6 * match.coherence:
            continue
        if _narrow(sent, x.oversampling):
            continue
        reach = 16 + math.ceil(2 * x.oversampling + FASTEST_DRIFT * abs(start - previous))
        heard = match.recording.read(there - reach, there + length + reach)
        lag, phase, coherence = _peak(heard, sent)
        if coherence > expected / 2:
            previous, delay, misses = start, round(delay) + lag - reach, []
            found.append((start, delay, phase, power))
            continue
        misses.append(start)
        if len(misses) >= (1 if match.coherence > 0.8 else 4):
            break
    return found, misses[0] if misses else None


def _narrow(sent: Samples, oversampling: float) -> bool:
    """Whether an excerpt has so little of the signal's band that it tells nothing of the delay."""
    early, late = sent[:-1] - sent[:-1].mean(), sent[1:] - sent[1:].mean()
    likeness = abs(np.vdot(early, late)) / (np.linalg.norm(early) * np.linalg.norm(late) + 1e-300)
    return bool(1 - likeness < 0.08 / oversampling**2)


def _peak(heard: Samples, sent: Samples) -> tuple[float, float, float]:
    """The lag, phase and coherence at which `sent` lies in the somewhat longer `heard`."""
    size, lags = fft.next_fast_len(len(heard)), len(heard) - len(sent) + 1
    sent = sent - sent.mean()
    heard = heard.astype(sent.dtype)
    heard -= heard.mean()
    cross = fft.fft(heard, size) * fft.fft(sent, size).conj()
    if not np.iscomplexobj(sent):
        # The envelope of a real correlation has one peak, where the correlation has one a cycle.
        cross[1 : size // 2] *= 2
        cross[size // 2 + 1 :] = 0
    correlation = fft.ifft(cross)[:lags]
    energies = np.append(0, np.cumsum(abs(heard) ** 2))
    energies = np.maximum(energies[len(sent) :] - energies[:lags], 1e-3 * energies[-1] + 1e-200)
    coherence = abs(correlation) ** 2 / energies / np.vdot(sent, sent).real
    inner = coherence[1:-1]
    # A few tones match at many lags, of which the expected one is right.
    tops = (inner >= coherence[:-2]) & (inner >= coherence[2:]) & (inner >= 0.9 * inner.max())
    peaks = 1 + np.flatnonzero(tops)
    best = int(peaks[abs(peaks - lags // 2).argmin()]) if peaks.size else lags // 2
    shift = vertex(np.sqrt(coherence[best - 1 : best + 2]))
    turn = np.angle(
        correlation[best + 1] * correlation[best].conj()
        + correlation[best] * correlation[best - 1].conj()
    )
    phase = (np.angle(correlation[best]) + shift * turn) / (2 * np.pi)
    return best + shift, float(phase), float(coherence[best])


def _end(
    x: Stimulus, recording: Recording, last: int, length: int, lost: int | None
) -> tuple[int, bool]:
    """Where a run ends beyond its `last` matching sample, and whether a fault ends it.

    `length` is that of an excerpt, and negative where the run's start is meant.
    """
    forward = length > 0
    limit = recording.span()[forward] if lost is None else lost + max(length, 0)
    inside = last - length
    seam = (inside // len(x) + 1 if forward else (inside - 1) // len(x)) * len(x)
    # The delay is only roughly known so far, and with it the recording's end.
    beyond = limit + (4 if forward else -4)
    if (beyond - seam) * length <= 0:
        return (beyond, False) if lost is None else (inside, True)
    # The input's end lies here. A generator may have looped, or stopped.
    usual = (inside - 2 * length, inside)
    if lost is None:
        return beyond if _alike(x, recording, (seam, limit), usual) else seam, False
    if abs(seam - inside) < 16 or _alike(x, recording, (inside, seam), usual):
        return seam, False
    return inside, True


def _alike(
    x: Stimulus, recording: Recording, piece: tuple[int, int], usual: tuple[int, int]
) -> bool:
    """Whether the recording follows the input as closely in a piece as in a usual stretch."""
    if abs(piece[1] - piece[0]) < 16:
        return False
    sent, heard = (source.read(*sorted(usual)) for source in (x, recording))
    level = sent - sent.mean()
    gain = np.vdot(level, heard) / max(np.vdot(level, level).real, 1e-9 * x.power)
    offset = np.mean(heard - gain * sent)
    errors = []
    for start, stop in (sorted(usual), sorted(piece)):
        error = recording.read(start, stop) - gain * x.read(start, stop) - offset
        errors.append(np.mean(abs(error) ** 2))
    power = abs(gain) ** 2 * x.power
    return bool(errors[1] <= min(4 * errors[0] + 0.03 * power, errors[0] + 0.3 * power))


def shifted(run: Run, samples: int) -> Run:
    """The same run, with the input's indices counted from `samples` later."""
    delay = run.recording.delay
    offset = delay.offset + samples * (1 + delay.slope)
    delay = Curve(offset, delay.slope, delay.knots - samples, delay.wander)
    recording = replace(run.recording, delay=delay)
    return replace(run, recording=recording, start=run.start - samples, stop=run.stop - samples)
