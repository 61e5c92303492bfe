"""Faults that cannot be corrected: a warning where a model can still be right, else a refusal."""

import math
from collections.abc import Iterator

import numpy as np

from unbend.captures.result import Finding, frequency_text
from unbend.captures.sync.excerpts import Excerpts
from unbend.captures.sync.recording import Recording
from unbend.captures.sync.stimulus import Stimulus, loud_stretch
from unbend.captures.sync.tracking import Run
from unbend.captures.sync.trends import trend
from unbend.errors import UnbendError
from unbend.measure import occupied_bandwidth, spectrum
from unbend.measure.blocks import BLOCK, decibels
from unbend.measure.occupancy import without_probe
from unbend.signals import Channel, Samples

FEWEST_SAMPLES = 256
DRIFT_DB = 0.05
_NO_DROPS = "Lower the receiver's rate, or record into its own memory."


def require_signal(samples: Samples, name: str) -> None:
    """Refuse a signal that is too short, or never changes."""
    if len(samples) < FEWEST_SAMPLES:
        raise UnbendError(
            f"The {name} has too few samples: {len(samples)}. At least {FEWEST_SAMPLES} are "
            "needed, and 10,000 or more make a good model."
        )
    if all((samples[at : at + BLOCK] == samples[0]).all() for at in range(0, len(samples), BLOCK)):
        raise UnbendError(
            f"The {name} is silent: every sample is {samples[0].item():g}. "
            "Check that the generator was on, the cables and the trigger."
        )


def require_stretch(x: Stimulus, run: Run) -> None:
    """Refuse a run that is only a small part of the capture."""
    possible = min(len(x), len(run.recording.raw) / run.recording.ratio)
    if len(run) < max(FEWEST_SAMPLES / 2, min(possible / 8, 8192)):
        raise UnbendError(
            f"The output follows the input for only {len(run):,} samples at a stretch. Either the "
            f"files are unrelated but for a preamble, or the receiver dropped samples. {_NO_DROPS}"
        )


def breaks(run: Run, unexplained: float, correct: bool) -> Iterator[Finding]:
    """Tell of a run that a fault cut short. Uncorrected, the fault would be in the samples."""
    slip = run.recording.delay.slope
    if abs(slip) > 3e-4 and decibels(unexplained) > -25:
        raise UnbendError(
            f"The output slips against the input by one sample in {1 / abs(slip):,.0f}, and "
            f"unevenly: the receiver dropped samples throughout. {_NO_DROPS}"
        )
    if not run.broken:
        return
    size = len(run.recording.raw)
    first, last = run.recording.time([run.start, run.stop]).clip(0, size)
    text = (
        "The receiver dropped samples, or the signal was interrupted: the output follows the input "
        f"without a break only from its sample {first:,.0f} to {last:,.0f}, of {size:,}."
    )
    if not correct:
        raise UnbendError(f"{text} Leave alignment on to use that stretch, or record again.")
    yield Finding("dropped samples", "warning", f"{text} That stretch is used. {_NO_DROPS}")


def uncorrected(recording: Recording, period: int) -> Iterator[Finding]:
    """What stands against taking a capture as it is."""
    delay = math.remainder(recording.delay.offset, period)
    turns = abs(recording.frequency) * len(recording.raw)
    faults = {
        "at another sample rate": recording.ratio != 1,
        "mirrored": recording.receiver.mirrored,
        "off in frequency": turns > 0.5,
        f"delayed by {delay:,.0f} samples": abs(delay) > 64,
    }
    if named := [name for name, present in faults.items() if present]:
        raise UnbendError(
            f"The output is {' and '.join(named)}, so it cannot be taken as it is. "
            "Leave alignment on."
        )
    if abs(delay) >= 2:
        yield Finding("delay", "warning", f"A delay of {delay:.1f} samples was left in the output.")
    if turns > 0.005:
        text = f"A frequency offset that turns the output by {360 * turns:.0f} degrees was left in."
        yield Finding("frequency", "warning", text)


def oversampling(
    x: Stimulus, recording: Recording, sample_rate: float | None, channel: Channel | None
) -> Iterator[Finding]:
    """Check that the band which both sample rates cover holds the adjacent channels."""
    if not recording.is_complex and recording.ratio >= 1:
        return
    loud = loud_stretch(np.resize(x.samples, 2048) if len(x) < FEWEST_SAMPLES else x.samples)
    loud = without_probe(loud - loud.mean())
    occupied = occupied_bandwidth(loud, 1.0)
    if not recording.is_complex:
        power = spectrum(loud)
        top = np.searchsorted(np.cumsum(power.density), 0.995 * power.density.sum())
        occupied = 2 * float(power.frequency[top])
    width = occupied
    if channel and sample_rate and not channel.centre:
        width = channel.bandwidth / sample_rate
    covered = recording.ratio
    remedy = "Sample at three to five times the signal's bandwidth."
    if recording.one_sided:
        covered *= 2 * min(abs(recording.frequency), 0.5 - abs(recording.frequency))
        remedy = "Record both I and Q, or put the IF near a quarter of a higher sample rate."
    text = (
        f"The capture covers {frequency_text(min(1, covered), sample_rate)}, "
        f"{min(1, covered) / width:.2g} times the signal's width"
    )
    if covered < occupied:
        raise UnbendError(f"{text}: too little oversampling to hold the signal itself. {remedy}")
    if min(1, covered) < 2.95 * width:
        consequence = "a predistorter cannot clean all of the adjacent channels"
        yield Finding("oversampling", "warning", f"{text}, so {consequence}. {remedy}")


def _step(values: Samples, weights: Samples) -> Samples:
    """The two levels, one after the other, that explain most."""
    mean = np.average(values, weights=weights)
    sums, before = np.cumsum(weights * (values - mean))[:-1], np.cumsum(weights)[:-1]
    after = np.maximum(weights.sum() - before, 1e-9 * weights.sum())
    split = int(np.argmax(sums**2 * (1 / before + 1 / after)))
    early, late = sums[split] / before[split], -sums[split] / after[split]
    step = mean + np.where(np.arange(len(values)) > split, late, early)
    # The excerpt in which the step falls lies anywhere between the two.
    between = values[split : split + 2].clip(*sorted(step[[0, -1]]))
    if 0 < (at := split + np.argmax(abs(between - step[split : split + 2]))) < len(step) - 1:
        step[at] = between[at - split]
    return step


def gain_changes(
    x: Stimulus, rows: Samples, excerpts: Excerpts, recording: Recording
) -> Iterator[Finding]:
    """Name a gain that drifts or steps along the capture, which no model of the input follows."""
    if len(rows) < 8:
        return
    left = excerpts.regression.residual(rows)
    predicted = rows - left
    predicted -= predicted.mean(axis=1, keepdims=True)
    weights = np.vecdot(predicted, predicted).real + 1e-300
    gains = 20 * np.log10(np.maximum(1 + np.vecdot(predicted, left).real / weights, 1e-3))
    at = excerpts.starts + excerpts.length // 2
    # A gain that follows the signal's level is the device's.
    levels, root = x.levels(at, weights), np.sqrt(weights)
    levels -= weights @ levels / weights.sum()
    own = levels @ np.linalg.lstsq(levels * root[:, None], gains * root)[0]
    # A steady signal's few peaks resemble some of any drift or step, by chance.
    others = (
        0.4 * np.cov(gains, aweights=weights),
        np.cov(gains - _step(gains, weights), aweights=weights),
    )
    if x.is_steady and np.cov(gains - own, aweights=weights) > min(others):
        levels = levels[:, :0]
    else:
        gains -= own
    curve = trend(at, gains, weights, DRIFT_DB / 4, levels, x.heating(at))

    def scatter(fitted: Samples) -> float:
        return float(np.average((gains - fitted) ** 2, weights=weights))

    step = _step(gains, weights)
    split, early, late = int(np.argmax(abs(np.diff(step)))), step[0], step[-1]
    stepped, plain = scatter(step), scatter(np.average(gains, weights=weights))
    is_step = (plain - stepped) * (len(at) - 2) > 60 * stepped and stepped < 1.5 * scatter(
        curve(at)
    )
    size = abs(late - early) if is_step else float(np.ptp(curve(at)))
    # A change that is lost in what the regression leaves anyway limits no model.
    changed = (plain - (stepped if is_step else scatter(curve(at)))) * (math.log(10) / 20) ** 2
    if size < DRIFT_DB or changed < 0.05 * left.var() / rows.var():
        return
    kind, text = "gain drift", f"drifts over {size:.2g} dB"
    remedy = "Let the device and the receiver warm up under the signal, or record a shorter time."
    if is_step:
        where = float(recording.time((at[split] + at[split + 1]) / 2))
        kind, text = "gain step", f"steps by {late - early:+.2g} dB near its sample {where:,.0f}"
        remedy = "Turn automatic gain control and ranging off, or use one side of the step."
    yield Finding(kind, "warning", f"The output's gain {text}, which limits any model. {remedy}")
