"""What a receiver does to every sample alike."""

from dataclasses import dataclass

import numpy as np

from unbend.signals import Samples


@dataclass(frozen=True)
class Receiver:
    """A mirror, a DC offset, I/Q imbalance and a gain. For real signals, `dc` and `gain` are real.

    With w the raw sample (conjugated if `mirrored`) less `dc`, the input is about
    (w - image conj(w)) / gain.
    """

    mirrored: bool = False
    dc: complex = 0.0
    image: complex = 0.0
    gain: complex = 1.0

    def undo(self, raw: Samples) -> Samples:
        """Take all four out of raw samples, which leaves them in the input's units."""
        w = (np.conj(raw) if self.mirrored else raw) - self.dc
        if self.image:
            w = w - self.image * np.conj(w)
        return w if self.gain == 1 else w / self.gain

    def unmirrored(self, clean: Samples) -> Samples:
        """The raw samples, but for the mirror, that `undo` would make `clean` of."""
        w = clean * self.gain
        return (w + self.image * np.conj(w)) / (1 - abs(self.image) ** 2) + self.dc
