"""A `Device` as one vector of unknowns, and what is expected of each before any data is seen."""

import numpy as np
from scipy import fft

from unbend.learning.device.model import Device, filtered
from unbend.learning.device.stretches import FREQUENCY, SIZE, Stretches
from unbend.signals import Samples

_OUTPUT_LAGS = np.arange(-24, 49)
_SKIRT = 3e-3
"""Below this part of the in-band density, a file need not hold what was played: it may be a
filtered copy. So there the input says nothing about H, and has a gain of its own."""
_SKIRT_BINS, _MOST_SKIRTS = 64, 12
_SMOOTH = 0.01
"""The first taps of H: a path is flat to about 0.1 dB, if the band shows no more than that."""
_CONTINUED = 5
"""A bend in the band is some five times larger at the middle of the adjacent channel."""
_DEVIATIONS = {
    # At first, at least and at most. A spline's pieces are small, so their weights may be large.
    "curve": (1, 3e-3, 100),
    "skirt": (0.3, 1e-5, 3),
    "iq": (0.02, 1e-5, 0.5),
    # Memory that is not the filters' is weak. Larger terms would cancel only within the band.
    "envelope": (0.02, 1e-5, 0.1),
    "matching": (0.01, 1e-5, 0.02),
    "orders": (0.01, 1e-5, 0.02),
}


class Unknowns:
    """The taps of H, the skirts' gains, I/Q impairments, the tables' weights, and the taps of G.

    Attributes:
        kinds: Which of these each unknown is.
        is_regular: Which of the tables' weights belong to the curve, or to a supply that sags.
        mean: The linear device that the prior is centred on.
        variance: Of each unknown under the prior.
    """

    def __init__(self, data: Stretches, phase_sensitive: bool) -> None:
        is_complex = np.iscomplexobj(data.x)
        # A carrier or a bias is no measure of how strong the band around it is.
        swing = data.density(data.x - data.x[data.counted].mean(), 256)
        level = np.average(swing, weights=swing)
        self.sent = np.maximum(swing, np.minimum(data.density(data.x, 256), level))
        # By the width of a flat band with the same spread, so that tones count by their span.
        offset = FREQUENCY - np.average(FREQUENCY, weights=swing)
        self.oversampling = min(
            (12 * np.average(offset**2, weights=swing)) ** -0.5, level / self.sent.mean()
        )
        self.in_band = 1 / (1 + (_SKIRT * level / (self.sent + 1e-20)) ** 2)
        self.skirts = _skirts(self.sent / level, 1 - self.in_band, is_complex)
        # Beyond the first few, neighbouring taps of an oversampled signal cannot be told apart.
        stride = int(np.clip(self.oversampling // 3, 1, 4))
        self.input_lags = np.r_[-4 - stride : 0, 1:7, 6 + stride : 32 : stride]
        cross, lags = fft.ifft((fft.fft(data.y) * fft.fft(data.x).conj()).sum(0)), np.r_[-64:65]
        self.delay = int(lags[(abs(cross[lags]) * (1 - 1e-3 * abs(lags))).argmax()])
        self.output_lags = self.delay + _OUTPUT_LAGS[_OUTPUT_LAGS != 0]
        # A tap takes from the main one what it adds to the mean gain, which is the curve's alone.
        self.input_likeness, self.output_likeness = (
            _shifts(lags) @ self.sent / self.sent.sum()
            for lags in (self.input_lags, self.output_lags - self.delay)
        )
        if not is_complex:
            self.input_likeness, self.output_likeness = (
                self.input_likeness.real,
                self.output_likeness.real,
            )
        ahead = ["input"] * len(self.input_lags) + ["skirt"] * len(self.skirts)
        ahead += ["iq"] * 2 * (phase_sensitive and is_complex)
        blank = Device(*(np.zeros(0),) * 5)
        tables = [branch.kind for branch in blank.branches(data.x[:1]) for _ in branch.shapes]
        self.kinds = np.array(ahead + tables + ["output"] * len(self.output_lags))
        self.ahead, self.is_regular = len(ahead), np.isin(tables, ("curve", "envelope"))
        self.mean = np.zeros(len(self.kinds), complex if is_complex else float)
        self.mean[self.ahead] = np.sign(cross[self.delay] if is_complex else cross[self.delay].real)
        self._expect()

    def _expect(self) -> None:
        kinds, scale = self.kinds, max(1, self.oversampling / 4)
        first, least, most = np.array([_DEVIATIONS.get(kind, (0, 0, 0)) for kind in kinds], float).T
        # A response dies away from its main tap, and faster ahead of it, where only a fractional
        # delay reaches. Far taps are allowed, as echoes, but have to be proved.
        own, far = kinds == "input", abs(self.input_lags) / scale
        far = far / np.where(self.input_lags < 0, 0.4, 1)
        self._smooth = 1 / (1 + (far / 1.7) ** 4)
        first[own], most[own] = 0.06 * self._smooth + 0.01, 0.9 / np.hypot(3, far)
        # G is seen wherever there is distortion, and may hold a receiver's steep filter.
        own, far = kinds == "output", abs(self.output_lags - self.delay) / scale
        first[own] = most[own] = 0.9 / np.hypot(3, far)
        least[own] = 0.12 / (4 + far**2)
        # The gain and its third-order term are always there. One in |u| is unusual.
        gain = np.arange(3) + self.ahead
        first[gain], least[gain] = (1, 0.1, 1), (0.3, 1e-4, 0.1)
        self.variance, self._first, self._least, self._most = first**2, first**2, least**2, most**2
        # Neighbouring taps and knots are of a size, and so are all terms of one kind of memory.
        place = np.arange(len(kinds))
        near = np.exp(-0.5 * ((place[:, None] - place) / 1.5) ** 2) + 1e-3
        ordered = np.isin(kinds, ("input", "output", "curve"))[:, None]
        self._alike = (kinds[:, None] == kinds) * np.where(ordered, near, 1)
        self._alike[gain] = self._alike[:, gain] = 0
        self._alike[gain, gain] = 1

    def admit(self, *kinds: str) -> None:
        """Hold all kinds of memory at zero but these, which start afresh."""
        self._held = np.isin(
            self.kinds, [k for k in ("envelope", "matching", "orders") if k not in kinds]
        )
        fresh = np.isin(self.kinds, kinds) & (self.variance < 1e-12)
        self.variance = np.where(self._held, 1e-14, np.where(fresh, self._first, self.variance))

    def reconsider(self, point: Samples, determined: Samples) -> None:
        """MacKay's update: the variances under which the data is more likely.

        `determined` is how far the data, and not the prior, set each unknown, from 0 to 1.
        """
        own = self.kinds == "input"
        # Where H and G are hard to tell apart, a bend in H counts only if their product shows it.
        device = self.device(point, 1)
        ahead = device.input_response(SIZE)
        whole = ahead * device.recorded_response(SIZE) / _shifts(device.output_lags[:1])[0]
        bend = min(np.average(abs(h - 1) ** 2, weights=self.sent) ** 0.5 for h in (ahead, whole))
        self._least[own] = (np.hypot(_SMOOTH, _CONTINUED * bend) * self._smooth + 2e-4) ** 2
        squares = self._alike @ (abs(point - self.mean) ** 2 + 1e-3 * self.variance)
        likely = np.minimum(squares / (self._alike @ (determined + 1e-3)), self._most)
        self.variance = np.where(self._held, self.variance, np.maximum(likely, self._least))

    @property
    def input_shifts(self) -> Samples:
        """What each tap adds to the response of H."""
        return _shifts(self.input_lags) - self.input_likeness[:, None]

    def device(self, point: Samples, top: float) -> Device:
        h, g = (point[self.kinds == kind] for kind in ("input", "output"))
        image, leakage = np.append(point[self.kinds == "iq"], [0, 0])[:2].tolist()
        return Device(
            np.r_[0, self.input_lags],
            np.r_[1 - self.input_likeness @ h, h],
            point[self.ahead : -len(g)],
            np.r_[self.delay, self.output_lags],
            np.r_[1 - self.output_likeness @ g, g],
            top,
            image=image,
            leakage=leakage,
        )

    def inner(self, point: Samples, x: Samples) -> Samples:
        """The u that the capture's input gave, with its skirts as they were played."""
        skirts = 1 - self.in_band + point[self.kinds == "skirt"] @ self.skirts
        return self.device(point, 1).inner(filtered(x, self.in_band)) + filtered(x, skirts)


def _shifts(lags: Samples) -> Samples:
    return np.exp(-2j * np.pi * np.outer(lags, FREQUENCY))


def _skirts(level: Samples, outside: Samples, is_complex: bool) -> Samples:
    """Band-passes for the input's strongest skirts, each with a gain that lifts it to -30 dB."""
    away = abs((FREQUENCY - fft.fftfreq(_SKIRT_BINS)[:, None] + 0.5) % 1 - 0.5) * _SKIRT_BINS
    bands = np.cos(np.pi / 2 * np.minimum(away, 1)) ** 2
    if not is_complex:
        bands = (bands + bands[-np.arange(_SKIRT_BINS)])[: _SKIRT_BINS // 2 + 1]
    power = bands * outside @ level / bands.sum(axis=1)
    # The spectrum's window leaks at -70 dB, so nothing below that is known to be there.
    weak = np.flatnonzero(power > 1e-7)
    weak = weak[np.argsort(-power[weak])][:_MOST_SKIRTS]
    return bands[weak] * outside * np.sqrt(np.maximum(1e-3 / power[weak], 1))[:, None]
