"""Rohde & Schwarz `.iqw`: float32, all I and then all Q, or I and Q in turn."""

from pathlib import Path

import numpy as np

from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.plausibility import require_fit
from unbend.formats.source import Source, paired

_SEGMENT = 64


def read(path: Path) -> list[Source]:
    data, stored = Stretch.whole(path), SampleType.named("cf32")
    require_fit(data, stored)
    (in_turn,) = interleaved(data, stored)
    half = data.size // 2
    i, q = (interleaved(data.part(at, half), SampleType.named("rf32"))[0] for at in (0, half))
    in_blocks = paired("1", i, q, keep_parts=False)
    # The file does not state its order. The wrong one smears the spectrum over a wider band.
    return [in_turn if _flatness(in_turn) < 0.8 * _flatness(in_blocks) else in_blocks]


def _flatness(signal: Source) -> float:
    """The geometric mean of the power spectrum over its arithmetic mean, or NaN."""
    last = signal.length - _SEGMENT
    if last < 3 * _SEGMENT:
        return np.nan
    with np.errstate(all="ignore"):
        segments = np.array(
            [signal.fetch(a, a + _SEGMENT) for a in np.linspace(0, last, 64, dtype=int)], complex
        )
        power = np.mean(np.abs(np.fft.fft(segments * np.blackman(_SEGMENT))) ** 2, axis=0)
        return float(np.exp(np.log(power / power.mean() + 1e-6).mean()))
