"""The probe: a signal with weak noise around it, where a predistorter will drive the amplifier.

The noise depends on the signal alone. So a recording shows whether a signal's probe was played.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.ndimage import grey_closing

from unbend.captures.result import Aligned
from unbend.captures.sync.stimulus import folded_length
from unbend.errors import UnbendError
from unbend.measure.band import estimate_channel
from unbend.measure.blocks import audible, energy, limited, peak, rms
from unbend.measure.loops import filtered, resized
from unbend.measure.occupancy import FEWEST, Occupancy, has_probe
from unbend.measure.radio import RadioBand
from unbend.signals import Samples, Signal

RADIATES = (
    "A probe radiates about 23 dB below the signal in each adjacent channel, so keep it off an "
    "antenna."
)
_LEVEL_DB, _CORNER = -20.0, 0.75
"""The noise's power, and the widths from the signal's edge at which it is 3 dB down. It then falls
by 12 dB an octave. Stronger or wider noise bends the amplifier's model to drives that no
predistorter sends, and 5 dB less sinks into a poor receiver's noise."""
_OCCUPIED = 1e-3
"""No noise is put where the signal has more than this of its density."""
_GUARD = 0.04
"""The noise begins so many widths further out. That valley tells it from the signal."""
_PASSES, _OVERSHOOT = 6, 1.5
"""Each takes the peaks' excess out of the noise, which leaves the band itself as it was."""
_BLOCK, _SIGMAS = 8192, 6.0


@overload
def probe(x: Signal) -> Signal: ...
@overload
def probe(x: Sequence[Signal]) -> list[Signal]: ...
@overload
def probe(x: ArrayLike) -> Samples: ...
def probe(x: ArrayLike | Signal | Sequence[Signal]) -> Samples | Signal | list[Signal]:
    """The signal to record in place of `x`, so that one capture shows what a predistorter needs.

    It is `x` with noise outside its band, 20 dB down, which rises and falls with its envelope. It
    has no higher peak, 0.04 dB more power, the same period and the same silences. A probe, and a
    signal whose band leaves no room, is returned as it is.

    Args:
        x: A `Signal` or an array. For ports, a list of signals or an array with a row for each.
    """
    if isinstance(x, Signal):
        return replace(x, samples=probe(x.samples))
    if isinstance(x, list | tuple) and x and not np.isscalar(x[0]):
        return [*map(probe, x)]
    if isinstance(x, np.ndarray) and x.ndim == 2 and 1 < len(x) < x.shape[1]:
        return np.array([*map(probe, x)])
    samples = audible(x)  # type: ignore[arg-type]
    if len(samples) < FEWEST:
        raise UnbendError(f"{len(samples)} samples are too few for a probe. Use {FEWEST} or more.")
    period = folded_length(samples)
    sent = _within_range(samples)(samples + np.resize(_noise(samples[:period]), len(samples)))
    # Noise that cannot be told from the signal would be learned for.
    return (
        sent.astype(samples.dtype) if has_probe(sent) and not has_probe(samples) else samples.copy()
    )


def holds_probe(x: Samples, aligned: Aligned) -> bool:
    """Whether the output that was aligned to `x` is that of its probe."""
    if len(aligned.x) < FEWEST:
        return False
    period = folded_length(x)
    first = max(int(abs(aligned.x).argmax()) - _BLOCK // 2, 0)
    sent, heard = (s[first : first + _BLOCK] for s in (aligned.x, aligned.y))
    index = (aligned.start + first + np.arange(len(sent))) % period
    rest, white = heard - aligned.gain * sent, _white(x[:period], index) * abs(sent)
    match = abs(fft.ifft(fft.fft(rest) * fft.fft(white).conj())[np.r_[-4:5]]).max()
    # A probe may have the seed of its signal.
    return bool(match > _SIGMAS * energy(abs(rest * sent)) ** 0.5 > 0) and not has_probe(x)


def _noise(x: Samples) -> Samples:
    white = _white(x, np.arange(len(x)))
    x = (x / (unit := peak(x))).astype(white.dtype)
    occupancy, swing = Occupancy.of(x), abs(x if np.iscomplexobj(x) else x - x.mean())
    away = resized(occupancy.away(_OCCUPIED), len(x)).astype(np.float32)
    outside = np.clip(away / _GUARD - 1, 0, 1)
    outside[0] = 0
    if band := RadioBand.of(estimate_channel(x, 1.0), 1.0, np.iscomplexobj(x)):
        # From further out, noise would mix into the radio band by products of even order.
        outside *= abs(abs(fft.fftfreq(len(x))) - band.carrier) < 0.45 / band.step
    shape = outside / np.hypot(1, (away / _CORNER) ** 2)
    noise = filtered(white * swing, shape)
    # A signal that leaves little room gets no more noise for each hertz than any other.
    share = min(float(np.mean(shape**2)) / (occupancy.span * 1.5), 1)
    noise *= 10 ** (_LEVEL_DB / 20) * float(x.std()) * share**0.5 / (rms(noise) or 1)
    # This bridges the envelope's nulls, and follows it down into a silence.
    room = grey_closing(swing, min(round(16 / occupancy.width), len(x) // 4) | 1, mode="wrap")
    within_range = _within_range(x)

    def allowed(noise: Samples) -> Samples:
        return within_range(x + noise * np.minimum(room / (abs(noise) + 1e-20), 1)) - x

    for _ in range(_PASSES):
        noise += _OVERSHOOT * filtered(allowed(noise) - noise, outside)
    return allowed(noise) * unit


def _white(x: Samples, index: Samples) -> Samples:
    """Noise of power 1 at some samples of `x`. Any block of it can be drawn by itself."""
    seed, (blocks, place) = int(abs(x).argmax()), np.divmod(index, _BLOCK)
    drawn = np.flatnonzero(np.bincount(blocks))
    rngs = (np.random.default_rng([seed, int(block)]) for block in drawn)
    white = np.array([rng.standard_normal(2 * _BLOCK, np.float32) for rng in rngs])
    white = white.view(np.complex64) / 2**0.5 if np.iscomplexobj(x) else white
    return white[np.searchsorted(drawn, blocks), place]


def _within_range(x: Samples) -> Callable[[Samples], Samples]:
    """A limiter to the range of `x`. No rounding takes its output past the peak."""
    if np.iscomplexobj(x):
        return partial(limited, magnitude=peak(x) * (1 - 3e-7))
    return partial(np.clip, a_min=x.min(), a_max=x.max())
