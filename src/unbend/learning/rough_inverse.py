"""A rough inverse of a device, for corrections that are small: a filter, then a static curve.

A band-limited capture says nothing of the device's response outside its band, yet a predistorter
has to send its corrections there. The filter therefore continues the response that the band
shows, as far as the data bears that out, and falls back to a flat one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unbend.measure.blocks import around_peak
from unbend.signals import Samples

_REACH = 24
_MOST_SAMPLES = 1 << 15
_DECAYS = (0.1, 0.25, 0.45, 0.6, 0.75, 0.85, 0.93)
_VARIANCES = 10.0 ** np.arange(-7, 0.6, 0.5)


@dataclass(frozen=True, eq=False)
class RoughInverse:
    """Takes a device's output to about the input that gives it.

    Args:
        taps: The device's impulse response, for lags from -`_REACH` to `_REACH`.
        curve: The coefficients of the static curve.
        top: The amplitude beyond which the curve's gain is held.
    """

    taps: Samples
    curve: Samples
    top: float

    def __call__(self, y: Samples) -> Samples:
        linear = _undo_filter(y, self.taps)
        return (_terms(linear, self.top) @ self.curve).astype(y.dtype)

    def through_filter(self, x: Samples) -> Samples:
        """What the device's linear response alone makes of `x`."""
        return np.convolve(x, self.taps, "same")


def rough_inverse(x: Samples, y: Samples) -> RoughInverse:
    """From aligned samples of the input `x` and the output `y`."""
    stretch = around_peak(y, _MOST_SAMPLES)
    x, y = (s[stretch].astype(np.result_type(s, float)) for s in (x, y))
    taps = _response(x, y)
    linear = _undo_filter(y, taps)[_REACH:-_REACH]
    top = float(np.abs(linear).max())
    curve = np.linalg.lstsq(_terms(linear, top), x[_REACH:-_REACH], rcond=1e-6)[0]
    return RoughInverse(taps, curve, top)


def _terms(v: Samples, top: float) -> Samples:
    amplitude = np.minimum(np.abs(v) / top, 1)
    terms = v[:, None] * np.vander(amplitude, 5)
    # A real signal's curve may differ between its two polarities.
    return terms if np.iscomplexobj(v) else np.hstack([terms, np.abs(terms[:, :-1])])


def _undo_filter(y: Samples, taps: Samples) -> Samples:
    size = 1 << (len(y) + 8 * _REACH).bit_length()
    response = np.fft.fft(np.roll(np.pad(taps, (0, size - len(taps))), -_REACH))
    power = np.abs(response) ** 2
    # A notch is lifted by at most 20 dB above the strongest frequency.
    inverse = response.conj() / np.maximum(power, 0.01 * power.max())
    linear = np.fft.ifft(np.fft.fft(y, size) * inverse)[: len(y)]
    return linear if np.iscomplexobj(y) else linear.real


def _response(x: Samples, y: Samples) -> Samples:
    """The impulse response by Gaussian-process regression.

    The prior is one main tap, with others that die away from it. Their size and decay are the
    ones under which the capture is most likely.
    """
    delayed = sliding_window_view(x, 2 * _REACH + 1)[:, ::-1].copy()
    y = y[_REACH:-_REACH]
    gram, match = delayed.conj().T @ delayed, delayed.conj().T @ y
    main, energy = int(np.abs(match).argmax()), gram[_REACH, _REACH].real
    gain = match[main] / energy
    # Static distortion is no noise to be afraid of, so it is taken out first.
    static = _terms(delayed[:, main], float(np.abs(x).max()))
    rest = y - static @ np.linalg.lstsq(static, y, rcond=1e-6)[0]
    match = delayed.conj().T @ rest
    free = np.linalg.solve(gram + 1e-6 * energy * np.eye(len(gram)), match)
    # Neighbouring samples of an oversampled signal share their error.
    noise = (
        5 * np.mean(np.abs(rest - delayed @ free) ** 2) + 1e-9 * energy / len(y) * abs(gain) ** 2
    )
    distance = np.abs(np.arange(len(gram)) - main)
    priors = np.array([v * d ** (2 * distance) for d in _DECAYS for v in _VARIANCES])
    priors = (priors + 1e-14) * abs(gain) ** 2
    precisions = gram / noise + np.eye(len(gram)) / priors[:, None]
    means = np.linalg.solve(precisions, match / noise)
    evidence = (means @ match.conj()).real / noise - np.linalg.slogdet(precisions)[1]
    # Fine detail within the band can be imitated by a huge gain outside it, which no device has.
    responses = abs(np.fft.fft(means + gain * (distance == 0), 256)) ** 2
    sent = abs(np.fft.fft(gram[:, _REACH] * np.hanning(len(gram)), 256))
    plausible = responses.max(axis=1) <= 2 * responses[:, sent > 0.1 * sent.max()].max(axis=1)
    best = np.where(plausible, evidence - np.log(priors).sum(axis=1), -np.inf).argmax()
    return means[best] + gain * (distance == 0)
