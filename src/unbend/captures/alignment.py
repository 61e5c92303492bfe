"""The steps from a raw capture to an aligned one, in order."""

import math
from dataclasses import replace

import numpy as np

from unbend.captures.checks import health
from unbend.captures.checks.clipping import clipping
from unbend.captures.checks.corrections import corrections
from unbend.captures.checks.noise import noise, signal_power, spurs
from unbend.captures.probing import holds_probe, probe
from unbend.captures.receiver import Receiver
from unbend.captures.result import Aligned, Finding
from unbend.captures.sync.averaging import Averaged, average_passes, trimmed
from unbend.captures.sync.delay import best_lag, chosen_delay, delayed, peak_lag, repeated_delay
from unbend.captures.sync.excerpts import Excerpts
from unbend.captures.sync.locating import locate
from unbend.captures.sync.recording import Recording
from unbend.captures.sync.refinement import refine, uninterrupted
from unbend.captures.sync.regression import FARTHEST
from unbend.captures.sync.simulated import exact_offset, static_offset
from unbend.captures.sync.spurs import without_spurs
from unbend.captures.sync.steadiness import steady
from unbend.captures.sync.stimulus import TOO_PLAIN, Stimulus, folded_length
from unbend.captures.sync.tracking import Run, shifted
from unbend.errors import UnbendError
from unbend.measure.blocks import BLOCK, decibels
from unbend.measure.matching import best_gain
from unbend.signals import Capture, Channel, Samples

_GLANCE = 8192


def align(
    capture: Capture,
    *,
    channel: Channel | None = None,
    correct: bool = True,
    receiver_faults: bool = True,
    remove_spurs: bool = True,
    fold_input: bool = True,
    like: Aligned | None = None,
) -> Aligned:
    """Match a capture's output to its input sample for sample, or refuse it.

    If the output is that of the input's probe, the probe is taken as the input.

    Args:
        capture: The input and the output, as they came off the bench.
        channel: The input's band, for judging the oversampling. By default, the capture's.
        correct: False leaves the samples as they are, and only checks them.
        receiver_faults: False leaves DC offset and I/Q imbalance in the output, as the
            transmitter's. Those that turn against a frequency offset are removed regardless.
        remove_spurs: False only names the tones that the input does not explain.
        fold_input: False keeps repeats within the input apart, and does not average them.
        like: An earlier alignment on the same bench, whose choice of delay this one follows.
    """
    how = channel, correct, receiver_faults, remove_spurs, fold_input, like
    aligned = _aligned(capture, *how)
    if not holds_probe(capture.x, aligned):
        return aligned
    aligned = _aligned(replace(capture, x=probe(capture.x)), *how)
    text = "The recording is of this signal's probe, which was taken as the input."
    return replace(aligned, findings=(Finding("probe", "corrected", text), *aligned.findings))


def _aligned(
    capture: Capture,
    channel: Channel | None,
    correct: bool,
    receiver_faults: bool,
    remove_spurs: bool,
    fold_input: bool,
    like: Aligned | None,
) -> Aligned:
    health.require_signal(capture.x, "input")
    health.require_signal(capture.y, "output")
    sent = capture.x
    if np.iscomplexobj(capture.y) and not np.iscomplexobj(sent):
        sent = sent.astype(np.result_type(sent, np.complex64))
    channel = channel or capture.channel
    recording = Recording(capture.y, np.iscomplexobj(sent), _ratio(capture))
    same_grid = not recording.interpolated and np.iscomplexobj(sent) == np.iscomplexobj(capture.y)
    comparable = same_grid and (len(sent) == len(capture.y) or not correct)
    whole = Stimulus.of(sent)
    period = folded_length(sent) if fold_input and correct else len(sent)

    remove_spurs &= correct

    def untouched(dc: float = 0.0) -> Aligned:
        as_is = replace(recording, receiver=Receiver(dc=dc if correct and receiver_faults else 0.0))
        return _untouched(capture, whole, as_is, channel, correct)

    def if_steady() -> Aligned | None:
        if not comparable:
            return None
        run = Run(recording, 0, min(len(sent), len(capture.y)))
        run = replace(run, recording=without_spurs(whole, run, Excerpts.of(whole, run, _GLANCE)))
        excerpts = steady(whole, run, _GLANCE)
        if excerpts is None or uninterrupted(whole, run, excerpts).broken:
            return None
        return _untouched(capture, whole, run.recording, channel, correct, excerpts, remove_spurs)

    if not correct and (aligned := if_steady()):
        return aligned
    # Repeats are averaged even if they are exact, and `like` may ask for a delay.
    simulated = comparable and len(sent) == len(capture.y) == period and not (like and like.delay)
    if simulated and (dc := static_offset(whole, capture.y)) is not None:
        return untouched(dc)
    x = whole if period == len(sent) else Stimulus.of(sent[:period])
    try:
        aligned = _tracked(
            capture, x, recording, channel, correct, receiver_faults, remove_spurs, like, sent
        )
    except UnbendError:
        telling = simulated and len(sent) >= whole.telling_length
        if telling and (dc := exact_offset(whole, capture.y, None)) is not None:
            return untouched(dc)
        if correct and (aligned := if_steady()):
            return aligned
        raise
    changed = any(f.severity == "corrected" and f.kind != "phase" for f in aligned.findings)
    if simulated and (changed or len(aligned.y) < len(sent)):
        # A tap ahead of the main one is no reason to move an output whose peak is in place.
        in_place = aligned.delay % 1 == 0 and abs(aligned.lag) < 0.5
        dc = exact_offset(whole, capture.y, None if in_place else aligned.recording)
        return aligned if dc is None else untouched(dc)
    return aligned


def _untouched(
    capture: Capture,
    x: Stimulus,
    recording: Recording,
    channel: Channel | None,
    correct: bool,
    excerpts: Excerpts | None = None,
    remove_spurs: bool = False,
) -> Aligned:
    """A capture that is in step as it stands. With no `excerpts`, it is known to be noise-free."""
    run = Run(recording, 0, min(len(x), len(capture.y)))
    findings = list(health.oversampling(x, recording, capture.sample_rate, channel))
    noisy, excerpts = excerpts is not None, excerpts or Excerpts.of(x, run, _GLANCE)
    rows = excerpts.read(recording)
    findings += clipping(capture.y, rows, excerpts.regression, refuse=noisy)
    lag = 0.0
    if noisy:
        findings += spurs(recording, rows, capture.sample_rate, remove_spurs)
        findings += noise(x, rows, excerpts, 1, None, refuse=correct)
        findings += health.gain_changes(x, rows, excerpts, recording)
        # Tones in which the search found no peak have none that would tell their lag.
        if not (correct and x.tonal):
            lag = peak_lag(x.excerpts(excerpts.starts, excerpts.length), rows, FARTHEST)
        findings += health.uncorrected(delayed(recording, lag), len(x))
    recording = recording if remove_spurs else replace(recording, spurs=())
    y = recording.read(0, len(run)) if recording.spurs else capture.y[: len(run)]
    averaged = Averaged(y - recording.receiver.dc if correct else y, 0)
    return _result(capture, x.samples, averaged, recording, correct, findings, x.idle, lag, None)


def _tracked(
    capture: Capture,
    x: Stimulus,
    recording: Recording,
    channel: Channel | None,
    correct: bool,
    receiver_faults: bool,
    remove_spurs: bool,
    like: Aligned | None,
    sent: Samples,
) -> Aligned:
    """Find the output in the input, follow it, and take out the impairments that this reveals."""
    run = locate(x, recording)
    findings = list(health.oversampling(x, run.recording, capture.sample_rate, channel))
    # A loop aligns in every round, and a quarter of the samples still time it to -70 dB.
    samples = BLOCK // 4 if like else BLOCK
    located, (run, excerpts) = run, refine(x, run, samples)
    if (recording := without_spurs(x, run, excerpts)).spurs:
        run, excerpts = refine(x, replace(located, recording=recording), samples)
    lag = best_lag(x, run.recording, excerpts)
    if like is None or delayed(run.recording, 0).interpolated:
        delay = chosen_delay(run.recording, excerpts, lag)
    else:
        delay = repeated_delay(lag, like.lag, like.delay)
    recording = delayed(run.recording, delay)
    rows = excerpts.read(recording)
    unexplained = excerpts.regression.unexplained(rows)
    findings += clipping(capture.y, rows, excerpts.regression, refuse=True)
    run = uninterrupted(x, replace(run, recording=recording), excerpts)
    health.require_stretch(x, run)
    findings += health.breaks(run, unexplained, correct)
    findings += spurs(recording, rows, capture.sample_rate, remove_spurs)

    recording = recording if remove_spurs else replace(recording, spurs=())
    turns = abs(recording.frequency) * len(capture.y)
    if not receiver_faults and turns < 1 and not recording.one_sided:
        recording = replace(recording, receiver=Receiver(recording.receiver.mirrored))
    run = trimmed(replace(run, recording=recording), len(x), math.sqrt(unexplained) / 2)
    # Count from the first pass of which a good part was recorded.
    passes = (run.start + min(len(run), len(x)) // 2) // len(x)
    run = shifted(run, passes * len(x))
    own = lag.samples - delay
    if correct:
        averaged = average_passes(run, len(x))
    else:
        findings += health.uncorrected(run.recording, len(x))
        run = replace(run, recording=Recording(capture.y, recording.is_complex))
        averaged = Averaged(capture.y[: len(sent)], 0)
    if not rows.var():
        raise UnbendError(TOO_PLAIN)
    floor_db = None
    if averaged.noise is not None:
        floor_db = decibels(averaged.noise / signal_power(rows))
    findings += noise(x, rows, excerpts, averaged.repeats, floor_db, refuse=True)
    findings += health.gain_changes(x, rows, excerpts, recording)
    return _result(capture, sent, averaged, run.recording, correct, findings, x.idle, own, floor_db)


def _result(
    capture: Capture,
    sent: Samples,
    averaged: Averaged,
    recording: Recording,
    correct: bool,
    findings: list[Finding],
    idle: float,
    own: float,
    floor_db: float | None,
) -> Aligned:
    """Take the phase out of `averaged`, in place. `own` is the lag that was left to the device."""
    sent = sent[averaged.start : averaged.start + len(averaged.y)]
    if not (gain := best_gain(averaged.y, sent)):
        raise UnbendError(TOO_PLAIN)
    if not correct:
        gain = abs(gain)
    elif abs(gain / abs(gain) - 1) > 1e-9:
        np.multiply(averaged.y, abs(gain) / gain, out=averaged.y)
    aligned = Aligned(
        x=sent,
        y=averaged.y,
        sample_rate=capture.sample_rate,
        receiver=replace(recording.receiver, gain=gain),
        start=averaged.start,
        delay=float(recording.delay(0)),
        lag=float(recording.delay(0)) + own,
        frequency_offset=recording.frequency * recording.step * (capture.sample_rate or 1),
        clock_offset_ppm=1e6 * recording.delay.slope,
        repeats=averaged.repeats,
        noise_floor_db=floor_db,
        findings=(),
        recording=recording,
    )
    found = corrections(aligned, idle) if correct else []
    return replace(aligned, findings=(*found, *findings))


def undo_all(recording: Samples, aligned: Aligned) -> Samples:
    """The whole recording on the input's time axis and at its rate and level, with no averaging.

    Sample n of the result answers sample n of the looped input. The result lasts as long as the
    recording, or up to the end of `aligned.x` if that is later. It is zero where nothing was
    recorded, unless another pass of the loop can stand in.

    Args:
        recording: The output of the capture that was aligned.
        aligned: What `align` made of that capture.
    """
    source = replace(aligned.recording, raw=recording, receiver=aligned.receiver)
    length = max(round(len(recording) / source.ratio), aligned.start + len(aligned.x))
    samples = source.read(0, length)
    if not source.loop:
        first, stop = source.span()
        samples[: max(0, first)] = samples[max(0, stop) :] = 0
    return samples


def _ratio(capture: Capture) -> float:
    if capture.output_rate is None or capture.sample_rate is None:
        return 1.0
    ratio = capture.output_rate / capture.sample_rate
    if not 1 / 64 <= ratio <= 256 or len(capture.y) / ratio < health.FEWEST_SAMPLES:
        raise UnbendError(
            f"The output's sample rate is {ratio:.3g} times the input's, and it has "
            f"{len(capture.y):,} samples. The ratio must be from 1/64 to 256, and the output "
            f"must last for {health.FEWEST_SAMPLES} samples of the input. Check both rates."
        )
    return ratio
