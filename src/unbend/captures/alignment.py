"""The steps from a raw capture to an aligned one, in order."""

import math
from dataclasses import replace

import numpy as np

from unbend.captures import health
from unbend.captures.clipping import clipping
from unbend.captures.corrections import corrections
from unbend.captures.delay import best_lag, chosen_delay, delayed, repeated_delay
from unbend.captures.folding import Folded, fold, trimmed
from unbend.captures.locating import locate
from unbend.captures.receiver import Receiver
from unbend.captures.recording import Recording
from unbend.captures.refinement import refine, uninterrupted
from unbend.captures.result import Aligned
from unbend.captures.stimulus import TOO_PLAIN, Stimulus, shortest_period
from unbend.captures.tracking import shifted
from unbend.errors import UnbendError
from unbend.measure.blocks import blocks, decibels, energy
from unbend.signals import Capture, Channel, Samples


def align(
    capture: Capture,
    *,
    channel: Channel | None = None,
    correct: bool = True,
    receiver_faults: bool = True,
    fold_input: bool = True,
    like: Aligned | None = None,
) -> Aligned:
    """Match a capture's output to its input sample for sample, or refuse it.

    Args:
        capture: The input and the output, as they came off the bench.
        channel: The input's band, for judging the oversampling. By default, the capture's.
        correct: False leaves the samples as they are, and only checks them.
        receiver_faults: False leaves DC offset and I/Q imbalance in the output, as the
            transmitter's. Those that turn against a frequency offset are removed regardless.
        fold_input: False keeps repeats within the input apart, and does not average them.
        like: An earlier alignment on the same bench, whose choice of delay this one follows.
    """
    health.require_signal(capture.x, "input")
    health.require_signal(capture.y, "output")
    sent = capture.x
    if np.iscomplexobj(capture.y) and not np.iscomplexobj(sent):
        sent = sent.astype(np.result_type(sent, np.complex64))
    x = Stimulus.of(sent[: shortest_period(sent)] if fold_input else sent)
    run = locate(x, Recording(capture.y, np.iscomplexobj(sent), _ratio(capture)))
    channel = channel or capture.channel
    findings = list(health.oversampling(x, run.recording, capture.sample_rate, channel))
    run, excerpts = refine(x, run)
    lag = best_lag(x, run.recording, excerpts)
    if like is None or delayed(run.recording, 0).interpolated:
        delay = chosen_delay(x, run.recording, excerpts, lag)
    else:
        delay = repeated_delay(lag, like.lag, like.delay)
    recording = delayed(run.recording, delay)
    rows = excerpts.read(recording)
    unexplained = excerpts.regression.unexplained(rows)
    findings += clipping(capture.y, rows, excerpts.regression)
    run = uninterrupted(x, replace(run, recording=recording), excerpts)
    health.require_stretch(x, run)
    findings += health.breaks(run, unexplained, correct)

    turns = abs(recording.frequency) * len(capture.y)
    if not receiver_faults and turns < 1 and not recording.one_sided:
        recording = replace(recording, receiver=Receiver(recording.receiver.mirrored))
    run = trimmed(replace(run, recording=recording), len(x), math.sqrt(unexplained) / 2)
    # Count from the first pass of which a good part was recorded.
    passes = (run.start + min(len(run), len(x)) // 2) // len(x)
    run = shifted(run, passes * len(x))
    own = lag.samples - delay
    if correct:
        folded = fold(run, len(x))
    else:
        findings += health.uncorrected(run.recording, len(x))
        run = replace(run, recording=Recording(capture.y, recording.is_complex))
        folded = Folded(capture.y[: len(sent)], 0)
    sent = sent[folded.start : folded.start + len(folded.y)]
    if not ((gain := _gain(sent, folded.y)) and rows.var()):
        raise UnbendError(TOO_PLAIN)
    floor_db = None
    if folded.noise is not None:
        floor_db = decibels(folded.noise / rows.var())
    findings += health.noise(x, rows, excerpts, folded.repeats, floor_db)

    recording = run.recording
    if not correct:
        gain = abs(gain)
    elif abs(gain / abs(gain) - 1) > 1e-9:
        np.multiply(folded.y, abs(gain) / gain, out=folded.y)
    aligned = Aligned(
        x=sent,
        y=folded.y,
        sample_rate=capture.sample_rate,
        receiver=replace(recording.receiver, gain=gain),
        start=folded.start,
        delay=float(recording.delay(0)),
        lag=float(recording.delay(0)) + own,
        frequency_offset=recording.frequency * recording.step * (capture.sample_rate or 1),
        clock_offset_ppm=1e6 * recording.delay.slope,
        repeats=folded.repeats,
        noise_floor_db=floor_db,
        findings=(),
        recording=recording,
    )
    found = corrections(aligned, x.idle) if correct else []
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


def _gain(x: Samples, y: Samples) -> complex:
    return np.divide(sum(map(np.vdot, blocks(x), blocks(y))), energy(x) or 1).item()
