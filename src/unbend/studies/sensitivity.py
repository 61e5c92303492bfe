"""EVM and bit errors against the received optical power, with and without an equalizer."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unbend.captures import align
from unbend.captures.passes import demodulate_passes
from unbend.errors import UnbendError
from unbend.measure import ErrorRates, demodulate, error_rates
from unbend.models.model import Model
from unbend.plants import Link
from unbend.signals import Capture, Samples
from unbend.waveforms import Waveform

_FALL_DB = range(0, -21, -2)


@dataclass(frozen=True)
class Reception:
    """The demodulated EVM, and the errors where the constellation is known."""

    evm_percent: float
    errors: ErrorRates | None


@dataclass(frozen=True)
class Point:
    """One received optical power. A signal that could not be found has no figures."""

    power_dbm: float
    bare: Reception | None
    equalized: Reception | None


def attenuated(
    link: Link,
    waveform: Waveform,
    powers_dbm: Sequence[float] = (),
    *,
    carrier: float | None = None,
    seed: int = 0,
) -> Iterator[tuple[float, Samples]]:
    """Each power, and what `link` puts out for `waveform` with an attenuator set to leave it.

    The power is that of the light at rest. By default it falls by 20 dB from the link's own.
    `carrier` is as for `Link.plant`.
    """
    own = 10 * math.log10(1e3 * link.received_power)
    if powers_dbm and not (min(powers_dbm) >= own - 100 and max(powers_dbm) <= own):
        raise UnbendError(
            f"This link delivers {own:.2f} dBm, and an attenuator leaves up to 100 dB less. "
            "Choose powers in that range."
        )
    for number, power in enumerate(powers_dbm or [math.floor(own) + db for db in _FALL_DB]):
        fiber = replace(link.fiber, attenuator_db=link.fiber.attenuator_db + own - power)
        plant = replace(link, fiber=fiber).plant(waveform.sample_rate, carrier, seed=seed + number)
        yield float(power), plant(waveform.samples)


def sweep(
    recordings: Iterable[tuple[float, Samples]],
    waveform: Waveform,
    equalizer: Model | None = None,
    *,
    looped: bool = False,
) -> list[Point]:
    """Demodulate a recording of `waveform` at each power in dBm, bare and behind `equalizer`.

    The equalizer gets no reference. A `looped` recording is one period exactly, as a simulation's
    is. Any other is aligned first, and each of its passes counts.
    """
    if (modulation := waveform.modulation) is None:
        raise UnbendError("This waveform carries no symbols. Generate OFDM, QAM or PAM.")
    if equalizer is not None:
        if equalizer.role != "equalizer":
            raise UnbendError(f"The sweep takes an equalizer, and this is a {equalizer.role}.")
        equalizer.conditions.check_rate(waveform.sample_rate)

    def received(y: Samples) -> Reception | None:
        try:
            if looped:
                passes = [demodulate(y, waveform)]
            else:
                capture = Capture(waveform.samples, y, waveform.sample_rate)
                passes = demodulate_passes(align(capture, remove_spurs=False), waveform)
        except UnbendError:
            return None
        squares, counts = zip(*((p.evm_percent**2, p.counted.sum()) for p in passes), strict=True)
        return Reception(
            math.sqrt(np.average(squares, weights=counts)), error_rates(passes, modulation)
        )

    points = (
        Point(power, received(y), received(equalizer(y, periodic=looped)) if equalizer else None)
        for power, y in recordings
    )
    return sorted(points, key=lambda point: point.power_dbm)
