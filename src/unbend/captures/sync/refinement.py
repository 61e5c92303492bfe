"""Exact drift, DC offset and I/Q imbalance, from what a model of the device leaves unexplained."""

import math
from dataclasses import replace

import numpy as np

from unbend.captures.receiver import Receiver
from unbend.captures.sync.excerpts import Excerpts
from unbend.captures.sync.recording import Curve, Recording, Spur
from unbend.captures.sync.regression import FLOOR, is_biased, memoryless, timing_errors
from unbend.captures.sync.steadiness import misfits, steady
from unbend.captures.sync.stimulus import TOO_PLAIN, Stimulus
from unbend.captures.sync.tracking import Run, retimed
from unbend.captures.sync.trends import jumps, longest_clear
from unbend.errors import UnbendError
from unbend.measure.blocks import BLOCK
from unbend.measure.matching import best_gain
from unbend.signals import Samples

NEGLIGIBLE = 0.003
"""An impairment is left alone below this part of the power that the regression leaves."""
_SIGMAS = 5.0
_LEAST_DRIFT = 1e-8  # -80 dB, which is the error of the interpolator that would remove it


def refine(x: Stimulus, run: Run, samples: int = BLOCK) -> tuple[Run, Excerpts]:
    """The run with its drift and its receiver known, cut short of any fault that this reveals."""
    for last in (False, False, True):
        excerpts = Excerpts.of(x, run, samples)
        recording, faulty = _settle(x, _steadiest(run.recording, excerpts), excerpts)
        if last or (clear := _clear_of(run, excerpts.starts, excerpts.length, faulty)) is run:
            break
        if steady(x, replace(run, recording=recording)):
            break
        run = clear
    return replace(run, recording=recording), excerpts


def uninterrupted(x: Stimulus, run: Run, excerpts: Excerpts) -> Run:
    """The run cut short of gross errors between its excerpts, such as a gap filled with zeros."""
    length = excerpts.length
    starts = np.arange(excerpts.starts[0], excerpts.starts[-1] + 1, length)
    if len(starts) <= len(excerpts.starts):
        return run
    sent, heard = x.excerpts(excerpts.starts, length), excerpts.read(run.recording)
    scale = 1 / (best_gain(heard, sent) or 1)

    def errors(sent: Samples, heard: Samples, counted: Samples | None = None) -> Samples:
        error = scale * heard - sent
        energy = np.vecdot(sent, sent).real - length * abs(x.mean) ** 2
        error = error if counted is None else error * counted
        return np.vecdot(error, error).real / np.maximum(energy, length * x.power)

    limit, faulty = max(0.1, 4 * errors(sent, heard).max()), []
    for part in np.array_split(starts, 1 + len(starts) * length // BLOCK):
        sent, heard = (
            source.read(part[0], part[-1] + length).reshape(-1, length)
            for source in (x, run.recording)
        )
        if (wrong := errors(sent, heard) > limit).any():
            wrong = errors(sent, heard, x.calm(part, length)) > limit
        faulty.append(wrong)
    # The edges of a fault may lie unseen in its neighbours.
    near = np.convolve(np.concatenate(faulty), np.ones(3), "same") > 0
    return _clear_of(run, starts, length, near)


def _clear_of(run: Run, starts: Samples, length: int, faulty: Samples) -> Run:
    """The longest part of a run in which no excerpt is faulty."""
    kept = longest_clear(starts, faulty)
    if not faulty.any() or kept.stop - kept.start < 2:
        return run
    start = int(starts[kept.start]) if kept.start else run.start
    stop = int(starts[kept.stop - 1]) + length if kept.stop < len(starts) else run.stop
    return Run(run.recording, start, stop, broken=True)


def _steadiest(recording: Recording, excerpts: Excerpts) -> Recording:
    """The recording without drift that the device explains, as it does where the level changes."""

    def unexplained(candidate: Recording) -> float:
        return excerpts.regression.unexplained(excerpts.read(candidate))

    if not recording.phase.constant:
        recording = min(replace(recording, phase=Curve()), recording, key=unexplained)
    if not recording.delay.constant:
        level = Curve(float(recording.delay(excerpts.starts).mean()))
        recording = min(replace(recording, delay=level), recording, key=unexplained)
    return recording


def _settle(x: Stimulus, recording: Recording, excerpts: Excerpts) -> tuple[Recording, Samples]:
    """Gauss-Newton steps on delay and phase. Also tells which excerpts do not fit the rest."""
    at = excerpts.starts + excerpts.length // 2
    for _ in range(6):
        receiver, predicted, left = _receiver(x, recording, excerpts)
        predicted -= predicted.mean()
        delays, phases, weights = timing_errors(predicted, left)
        errors, powers = left.var(axis=1) + abs(left.mean(axis=1)) ** 2, predicted.var(axis=1)
        if not powers.any():
            raise UnbendError(TOO_PLAIN)
        noise = max(NEGLIGIBLE * float(np.median(errors)), _LEAST_DRIFT * powers.mean())
        negligible = (
            math.sqrt(noise * excerpts.length / weights.mean()),
            math.sqrt(noise / powers.mean()) / (2 * np.pi),
        )
        measured = recording.delay(at) + delays
        before = recording
        recording = retimed(x, recording, at, delays, phases, (weights, powers), negligible)
        if recording.delay.constant and before.delay.constant:
            recording = replace(recording, delay=before.delay)
        times = recording.time(at)
        moved = np.std(recording.delay(at) - before.delay(at))
        turned = np.std(recording.phase(times) - before.phase(times))
        if moved <= 3 * negligible[0] and turned <= 3 * negligible[1]:
            break
    if not recording.phase.constant or not before.phase.constant:
        receiver = _receiver(x, recording, excerpts)[0]
    faulty = misfits(x, excerpts, left, powers, 20)
    sharp = weights > 0.1 * np.median(weights)
    faulty[sharp] |= jumps(at[sharp], measured[sharp], 1 / max(1, recording.ratio), fewest=1)
    return replace(recording, receiver=receiver), faulty


def _receiver(
    x: Stimulus, recording: Recording, excerpts: Excerpts
) -> tuple[Receiver, Samples, Samples]:
    """The receiver's significant impairments, the device's response, and what neither explains.

    A constant and the raw samples' conjugate are read as the recording is, so that they turn
    against a frequency offset as the receiver's DC offset and image do.
    """
    known, regression = recording.receiver, excerpts.regression
    rows = excerpts.read(recording)
    if not rows.var():
        raise UnbendError(TOO_PLAIN)
    ones = np.broadcast_to(recording.raw.dtype.type(1), len(recording.raw))
    sources = [replace(recording, raw=ones, receiver=Receiver(), spurs=())]
    if np.iscomplexobj(recording.raw):
        mirror = Receiver(not known.mirrored, known.dc.conjugate())
        spurs = tuple(Spur(-s.frequency, s.amplitude.conjugate()) for s in recording.spurs)
        sources.append(replace(recording, receiver=mirror, spurs=spurs))
    whole = np.array([excerpts.read(source) for source in sources])
    impairments = whole - [regression.predict(one) for one in whole]
    left = rows - regression.predict(rows)
    # An impairment is hidden where a filter removed it, or where the device could have made it.
    energies = np.mean(abs(impairments) ** 2, axis=(1, 2))
    visible = energies > np.array([1e-3, 0.1 * rows.var()])[: len(impairments)]
    flat = impairments[visible].reshape(-1, rows.size)
    scales = np.sqrt(np.outer(energies[visible], energies[visible]))
    inverse = np.linalg.pinv(flat.conj() @ flat.T / scales, hermitian=True) / scales
    sizes, spreads = np.zeros(2, rows.dtype), np.full(2, np.inf)
    sizes[: len(impairments)][visible] = inverse @ (flat.conj() @ left.reshape(-1))
    left -= np.tensordot(sizes[: len(impairments)], impairments, 1)
    predicted = rows - left - np.tensordot(sizes[: len(impairments)], whole, 1)
    # The scatter between excerpts gives standard errors that hold for coloured errors too.
    scores = inverse @ np.vecdot(impairments[visible], left)
    spreads[: len(impairments)][visible] = np.linalg.norm(scores, axis=1)
    noise = NEGLIGIBLE * max(float(left.var()), FLOOR * rows.var())
    shift, image = sizes.tolist()
    # A strong conjugate term that has memory is the device's, and no single number undoes it.
    if abs(image) > 0.1:
        plain = [regression.unexplained(v, memoryless) for v in (rows, rows - image * whole[1])]
        image = image if abs(image) < 0.9 and plain[1] < plain[0] else 0.0
    dc = known.dc + (shift + image * shift.conjugate()) / (1 - abs(image) ** 2)
    if recording.one_sided:
        dc = dc.real
    if is_biased(x):
        sent = x.excerpts(excerpts.starts, excerpts.length)
        dc = known.dc + float(np.polyfit(sent.reshape(-1), rows.reshape(-1), 1)[1])
    # What the terms miss of the device imitates an impairment too, about as well as they do.
    passed = np.mean(abs(whole) ** 2, axis=(1, 2))
    imitated = np.maximum(passed - energies, 0) / (energies + 1e-30)
    doubts = (_SIGMAS * (1 + 2 / len(rows)) * spreads) ** 2
    doubts[: len(whole)] += left.var() * imitated / (energies + 1e-30)
    # An offset that a filter removed can do harm only if it is large.
    least = rows.var() if passed[0] < 0.5 and not visible[0] else max(doubts[0], noise)
    if abs(dc) ** 2 < least and (visible[0] or not is_biased(x)):
        dc = 0.0
    if abs(image) ** 2 < max(doubts[1], noise / rows.var()):
        image = 0.0
    return Receiver(known.mirrored, dc, image), predicted, left
