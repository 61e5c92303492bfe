"""How a recording looks when the receiver is in the state that an equalizer was fitted under."""

import math
from dataclasses import dataclass, replace

import numpy as np

from unbend.captures.blind import statistics
from unbend.captures.blind.leakage import BETTER, Equalizer, Leakage, has_room
from unbend.captures.blind.statistics import SIGNIFICANT, Line, line
from unbend.captures.result import Aligned
from unbend.errors import UnbendError
from unbend.measure.welch import spectrum
from unbend.signals import Samples

_INDEPENDENT = 4096
"""Independent samples in a frame. They give the level to 1 %, and a constellation's phase to 1°."""
_BLOCKS, FEWEST_BLOCKS = 256, 16
_SHORTEST, _LONGEST = 1 << 13, 1 << 19
_MOST_LAG, _MOST_PER_SYMBOL = 32, 64
_OWN_SYMBOLS = 4
"""A delay of more symbols than this is the trigger's, and will not be the same again."""
_MOST_TRIM_DB = 2.0
_MOST_DRIFT = 1e-5
"""Radians per sample. Oscillators this close share a reference, and will differ so again."""
_WEAKEST_IMAGE = 0.1
"""A weaker image, as the mean of y^2 over that of |y|^2, is under -26 dB and has a noisy phase."""


@dataclass(frozen=True)
class Signature:
    """The statistics that a blind receiver restores. None where the signal has no such feature.

    Args:
        band: The edges of the signal that was sent, in cycles per sample.
        mean: Of the received samples, as real and imaginary part.
        rms: Of the same, without the mean and idle gaps.
        trim: The factor on them at which the equalizer leaves least beside the band.
        image: The lag at which y[n] y[n - lag] has its largest mean, and the phase of that.
        corners: The phase of the mean of the equalizer's output to the fourth power.
        clock: Samples per symbol, the phase of the symbol clock, and the link's delay in samples.
        drift: The carrier's phase at the first sample, and its radians per sample.
    """

    band: tuple[float, float]
    mean: tuple[float, float]
    rms: float
    trim: float | None = None
    image: tuple[int, float] | None = None
    corners: float | None = None
    clock: tuple[int, float, float] | None = None
    drift: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        per_symbol, _, delay = self.clock or (2, 0, 0)
        if not (
            -0.5 <= self.band[0] < self.band[1] - 1e-4 < self.band[1] <= 0.5
            and 1e-20 <= self.rms <= 1e20
            and math.hypot(*self.mean) <= 1e20
            and (self.trim is None or 0.5 <= self.trim <= 2)
            and (self.image is None or 0 <= self.image[0] < _MOST_LAG)
            and abs(self.drift[1]) <= _MOST_DRIFT
            and 2 <= per_symbol <= _MOST_PER_SYMBOL
            and abs(delay) <= _OWN_SYMBOLS * per_symbol
        ):
            raise UnbendError("Its blind receiver has a value that no recording gives.")

    @property
    def frame(self) -> int:
        """The samples from which each estimate is made."""
        samples = 1 << round(math.log2(_INDEPENDENT / (self.band[1] - self.band[0])))
        return min(max(samples, _SHORTEST), _LONGEST)

    @property
    def block(self) -> int:
        """Samples whose mean is as good as independent of the next."""
        return self.frame // _BLOCKS


def signature_of(aligned: Aligned, equalizer: Equalizer) -> Signature | None:
    """What a long enough capture shows. `equalizer` takes its raw samples, with no mirror."""
    band = _band(aligned.x)
    plain = Signature(band, (0.0, 0.0), 1.0)
    if len(aligned.x) < FEWEST_BLOCKS * plain.block:
        return None
    starts = range(0, max(len(aligned.x) - 2 * plain.frame, 0) + 1, plain.frame)
    first = max(starts, key=lambda n: aligned.x[n : n + 2 * plain.frame : 8].var())
    sent, received = (s[first : first + 2 * plain.frame] for s in (aligned.x, aligned.y))
    raw = aligned.receiver.unmirrored(received / aligned.gain)
    mean, error = statistics.offset(raw)
    if abs(mean - aligned.receiver.dc) < SIGNIFICANT * error:
        mean = aligned.receiver.dc if np.iscomplexobj(raw) else aligned.receiver.dc.real
    phase = aligned.recording.phase
    if 0 < abs(2 * np.pi * phase.slope) <= _MOST_DRIFT:
        plain = replace(plain, drift=(2 * np.pi * float(phase(0)), 2 * np.pi * float(phase.slope)))
    w, block = raw - mean, plain.block
    found = replace(plain, mean=(mean.real, mean.imag), rms=statistics.active_rms(w, block)[0])
    if has_room(band, np.iscomplexobj(w)):
        found = replace(found, trim=_trim(Leakage(lambda v: equalizer(mean + v), w, band)))
    if np.iscomplexobj(w):
        corners = _still(line(statistics.corner_product(equalizer(raw)), block))
        found = replace(found, image=_image(w, block), corners=corners)
    return replace(found, clock=_clock(sent, w, aligned.start + first, aligned.delay, block))


def _band(sent: Samples) -> tuple[float, float]:
    """All but a ten-thousandth of the power on each side."""
    fine = spectrum(sent[: 1 << 20], 1.0, max(min(len(sent) // 8, 1 << 13), 64))
    below = np.cumsum(fine.density)
    low, high = fine.frequency[np.searchsorted(below, np.array([1e-4, 1 - 1e-4]) * below[-1])]
    return float(low), float(high)


def _trim(leakage: Leakage) -> float | None:
    """Noise, and an equalizer's own errors, move the least leakage a little from the true level."""
    level = leakage.searched(1.0)
    if leakage(1.0) < BETTER * leakage(level):
        return 1.0
    return level if abs(20 * math.log10(level)) <= _MOST_TRIM_DB else None


def _still(found: Line | None) -> float | None:
    """The phase of a line at 0 Hz."""
    return None if found is None or found.moves else found.phase


def _image(w: Samples, block: int) -> tuple[int, float] | None:
    sizes = [abs(statistics.image_product(w, lag).mean()) for lag in range(_MOST_LAG)]
    lag = int(np.argmax(sizes))
    phase = _still(line(statistics.image_product(w, lag), block))
    return None if phase is None or sizes[lag] < _WEAKEST_IMAGE * w.var() else (lag, phase)


def _clock(
    sent: Samples, w: Samples, first: int, delay: float, block: int
) -> tuple[int, float, float] | None:
    """Only where symbols fall on samples does the equalizer's output need a certain timing."""
    # A pulse shape leaves half the symbol rate within the band, and most of the power below it.
    fine = spectrum(sent[:_SHORTEST] - sent.mean())
    order = np.argsort(np.abs(fine.frequency))
    below = np.cumsum(fine.density[order]) / fine.density.sum()
    for per_symbol in range(_MOST_PER_SYMBOL, 1, -1):
        if not 0.6 < np.interp(0.5 / per_symbol, np.abs(fine.frequency[order]), below) < 0.9999:
            continue
        beats = (statistics.clock_product(s, first, per_symbol) for s in (sent, w))
        if _still(line(next(beats), block)) is not None and (heard := line(next(beats), block)):
            return (
                per_symbol,
                heard.phase,
                delay if abs(delay) <= _OWN_SYMBOLS * per_symbol else 0.0,
            )
    return None
