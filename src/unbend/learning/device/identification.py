"""What one capture shows of a device, and how far that can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unbend.learning.device.model import Device, filtered, passed
from unbend.learning.device.observation import observed_band
from unbend.learning.device.posterior import Posterior
from unbend.learning.device.stretches import FREQUENCY, SIZE, Stretches
from unbend.learning.device.unknowns import Unknowns
from unbend.learning.records import BLOCK, Problem, Record
from unbend.learning.task import scaled
from unbend.measure.blocks import around_peak, peak
from unbend.measure.matching import best_gain
from unbend.signals import Samples

IRREGULAR = 10**-3.6
"""Measured amplifiers lie well above this, and chains of filters and curves below it."""
_FEW, _MANY = 6 * BLOCK, 32 * BLOCK
"""The samples on which the estimate is found, and those on which it is then refined."""
_MOST_STEPS, _SETTLED = 8, 0.02  # a gain in log likelihood of 0.02 per sample is about 0.1 dB
_DRAWS, _NUDGE = 6, 0.1


@dataclass(frozen=True, eq=False)
class Identified:
    """A device in the capture's units, with what is not known of it.

    Args:
        nudged: Devices a tenth of the way to random draws of the posterior.
        misfit: At each `FREQUENCY`, the density of the device's own output that the model misses.
        irregular: The part of the distortion's power that two filters around one curve, with a
            supply that sags, do not explain. The higher, the less the model is like the device.
        oversampling: The sample rate over the width of the input's band.
        has_few_lines: Whether the input is a few tones, which leave most taps open.
        in_band: At each `FREQUENCY`, 1 where the input has power, and 0 where it has none.
    """

    device: Device
    nudged: Sequence[Device]
    misfit: Samples
    irregular: float
    oversampling: float
    has_few_lines: bool
    in_band: Samples

    def widths_away(self, frequency: Samples) -> Samples:
        """From the centre of the input's band, in units of its width."""
        band = FREQUENCY[self.in_band > 0.9]
        return (frequency - (band.max() + band.min()) / 2) / np.ptp(band)

    def deviations(self, drive: Samples) -> Samples:
        """Rows of what the output for `drive` may differ by, given the posterior."""
        output = self.device(drive)
        return np.array([(other(drive) - output) / _NUDGE for other in self.nudged])


def identify(
    x: Samples,
    y: Samples,
    spans: Sequence[range],
    *,
    phase_sensitive: bool = False,
    observed: tuple[float, float] | None = None,
) -> Identified:
    """Fit a device to the `spans` of its aligned input and output.

    Args:
        phase_sensitive: Whether it may have I/Q imbalance and carrier leakage.
        observed: The band that the receiver passes, in cycles per sample. By default it is found.
    """
    unit, gain, is_complex = peak(x), abs(best_gain(y, x)), np.iscomplexobj(y)
    record = Record(scaled(x, unit, is_complex), scaled(y, unit * gain, is_complex), tuple(spans))
    few, many = (Stretches.of(Problem((record,)).thinned(n).training) for n in (_FEW, _MANY))
    if observed is None:
        loud = around_peak(x, _MANY)
        observed = observed_band(*(s[loud].astype(np.result_type(y, float)) for s in (x, y)))
    unknowns = Unknowns(many, phase_sensitive)
    posterior = Posterior(unknowns, top=1.1)
    if observed:
        # No short filter follows a steep edge, and the other unknowns would bend to make up for it.
        posterior.seen = passed(observed, SIZE)

    def error(residual: Samples) -> float:
        return float(np.mean(abs(filtered(residual, posterior.seen)[few.counted]) ** 2))

    # The filters come first, so that memory is left with only what they cannot explain.
    unknowns.admit()
    # From a linear start the first steps are damped hard, and gain little.
    _settle(posterior, few, many, 5 * _SETTLED, fewest=3)
    errors = [error(posterior.residual(few))]
    for kinds in (("envelope",), ("envelope", "matching", "orders")):
        unknowns.admit(*kinds)
        _settle(posterior, few, many, _SETTLED)
        errors.append(error(posterior.residual(few)))
    if posterior.step(many) > _SETTLED / 2:
        posterior.step(many)
    device = posterior.device
    u = device.inner(few.x)
    z = device.bent(u)
    distortion = error(z - best_gain(z, u) * u) + errors[0] - errors[2]
    # Noise alone lets the last terms gain a few percent, and the filters may have gained with them.
    regular = replace(device, weights=device.weights * unknowns.is_regular)
    irregular = min(max(errors[1] - 1.03 * errors[2], 0), error(z - regular.bent(u)))

    def in_units(one: Device) -> Device:
        top, leakage = one.top * unit, one.leakage * unit
        return replace(one, top=top, gain=gain, leakage=leakage, observed=observed)

    return Identified(
        in_units(device),
        [*map(in_units, posterior.nudges(_DRAWS, _NUDGE))],
        _misfit(many, filtered(posterior.residual(many), posterior.seen), unknowns.in_band)
        * (unit * gain) ** 2,
        min(irregular / max(distortion, 1e-12), 1),
        unknowns.oversampling,
        many.has_few_lines,
        unknowns.in_band,
    )


def _settle(
    posterior: Posterior, few: Stretches, many: Stretches, settled: float, fewest: int = 1
) -> None:
    for number in range(1, _MOST_STEPS + 1):
        if posterior.step(few) < settled and number >= fewest:
            break
        highest = peak(posterior.unknowns.inner(posterior.point, many.x))
        posterior.top = max(posterior.top, 1.03 * highest)


def _misfit(data: Stretches, residual: Samples, in_band: Samples) -> Samples:
    """The density of what grows with the envelope. Noise, spurs and unknown skirts do not."""
    power, density = abs(data.x[data.counted]) ** 2, np.zeros_like(FREQUENCY)
    rise = (power - power.mean()) / (power.var() or 1) * power.mean()
    for band in (in_band, 1 - in_band):
        left = filtered(residual, band)
        error = abs(left[data.counted]) ** 2 + 1e-30
        # The part of the error that is in proportion to the power, if that is clear of the
        # scatter by three standard errors, where four samples count as one.
        shares = rise * (error / error.mean() - 1)
        if shares.mean() > 3 * shares.std() * (4 / len(shares)) ** 0.5:
            density += min(shares.mean(), 1) * data.density(left, 48)
    return density
