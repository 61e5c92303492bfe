"""What a device would put out, as far as one capture of it can tell."""

import numpy as np

from unbend.captures import Aligned
from unbend.learning.augmentation import cleaned
from unbend.learning.result import AT_EQUAL_POWER, LINEARIZED, Trace
from unbend.learning.rough_inverse import rough_inverse
from unbend.learning.solvers.training import train
from unbend.learning.split import Split
from unbend.learning.task import Template, highest_output, pose
from unbend.measure import TransferCurve, spectrum
from unbend.measure.blocks import decibels, limited, rms
from unbend.models.conditions import Conditions
from unbend.models.gmp import GMP
from unbend.models.model import Model
from unbend.models.scaling import Scaling
from unbend.signals import Samples

_MOST_UNCERTAIN = 4.0
"""The most that the unknown response may add to the error that is known, as a power ratio."""
_ABOVE_NOISE = 1.5


def predistorted(model: Model, aligned: Aligned, parts: Split, curve: TransferCurve) -> Trace:
    """The device's output for the predistorted test part.

    A behavioural model is not asked: it has seen no drive outside the band, and would flatter a
    predistorter that shares its errors. The prediction is the wanted output, limited to what the
    device can give, plus what the device's `curve` and filter make of the drive's error on held-out
    pairs, plus the distortion that the uncertainty of the device's response outside its
    band is expected to leave.
    """
    assert model.gain is not None and model.peak is not None
    known = slice(parts.training.start, parts.training.stop)
    inverse = rough_inverse(aligned.x[known], aligned.y[known] / aligned.gain)
    around, inside = parts.around_test
    x, y = aligned.x[around], aligned.y[around] / aligned.gain
    drive, clean = cleaned(x, y, inverse)
    sent = model.limited(clean * (aligned.gain / model.gain))
    # The predistorter is not meant to find the drives above its peak.
    error = (curve(sent) - curve(drive)) * (np.abs(x) <= model.peak)
    error = inverse.through_filter(error) / model.gain
    lines = np.fft.fft(y - clean) * np.sqrt(inverse.uncertainty(np.fft.fftfreq(len(y))))
    # In phase_sensitive, so that it adds in power to an error that follows the distortion too.
    unknown: Samples = np.fft.ifft(1j * np.sign(np.fft.fftfreq(len(y))) * lines)
    unknown = unknown if model.is_complex else unknown.real
    reach = min(highest_output(curve, model.peak) / model.gain, model.scaling.input_limit)
    wanted = limited(x, reach)
    output = model.gain * (wanted + error + unknown)[inside]
    why = _unsupported(model, x[inside], (wanted + error)[inside], unknown[inside])
    return Trace(LINEARIZED, "predicted", output, why)


def _unsupported(model: Model, x: Samples, known: Samples, unknown: Samples) -> str | None:
    """Why the predicted ACLR would say more about the capture than about the predistorter."""
    rate, channel = model.sample_rate or 1.0, model.channel
    if channel is None or channel.bandwidth / 2 + channel.spacing > rate / 2:
        return None
    offset = (channel.bandwidth + channel.spacing) / 2
    seen, uncertain = (
        max(spectrum(s, rate).power(side * offset, 0.9 * channel.spacing) for side in (-1, 1))
        for s in (known, unknown)
    )
    floor = np.quantile(spectrum(known - x, rate, 64).density, 0.25) * 0.9 * channel.spacing
    if seen + uncertain < _ABOVE_NOISE * floor:
        floor_db = decibels(floor * channel.carriers / np.mean(np.abs(x) ** 2))
        return (
            f"The capture cannot support a prediction: what is left lies in its noise, at about "
            f"{floor_db:.0f} dBc. Average more repeats, or measure the predistorted output."
        )
    if uncertain > _MOST_UNCERTAIN * seen:
        return (
            "The capture cannot support a prediction: the result depends on the device's response "
            "outside the signal's band. Measure the predistorted output, or use `unbend loop`."
        )
    return None


def backed_off(model: Model, aligned: Aligned, parts: Split, output_rms: float) -> Trace:
    """The bare device's output over the test part, at the drive level that gives `output_rms`.

    This drive keeps to the capture's band, so a behavioural model can answer.
    """
    template = Template(model.is_complex, False, Conditions("behavioral"), Scaling())
    task = pose(template, aligned.x, aligned.y, parts, typical=aligned.x)
    reach = min(parts.guard // 2, 24)
    structure = GMP(range(-2, reach // 4 + 1), 7, 1, 2, linear_taps=range(-reach, reach + 1))
    trained = train(task.template.equation(structure), task.problem.thinned(1 << 16), seed=0)
    device = task.template.model(structure, trained.values)
    around, inside = parts.around_test
    level = 1.0
    for _ in range(12):
        output = device.limited(level * aligned.x[around])[inside]
        level = min(level * output_rms / rms(output), 1.25)
    return Trace(AT_EQUAL_POWER, "predicted", output)
