"""The receiver's state, and how each frame of a recording updates it.

Every estimate is noisy, and following that noise would modulate the output. So a value stays as it
was, at first as it was learned, until a frame shows that it has changed.
"""

import cmath
import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from unbend.captures.blind import statistics
from unbend.captures.blind.leakage import BETTER, Equalizer, Leakage, has_room
from unbend.captures.blind.signature import FEWEST_BLOCKS, Signature
from unbend.captures.blind.statistics import SIGNIFICANT, Line, line
from unbend.captures.sync.recording import Curve, Recording
from unbend.signals import Samples

_IDLE = 10 ** (-30 / 20)
"""A frame this far below the last active one is a gap in the traffic."""
_WORSE = 1.3
"""The rise in leakage that prompts a new search. Peaks alone move it by less, mostly."""


@dataclass(frozen=True)
class Track:
    """A value, and its change per sample."""

    value: float = 0.0
    slope: float = 0.0

    def after(self, samples: float) -> Self:
        return replace(self, value=self.value + self.slope * samples)

    def following(self, found: Line | None, rest: float, turns: float) -> Self:
        """Updated by a line whose phase is `rest + turns * value`, to the nearest such value."""
        if found is None:
            return self
        slope = found.slope / turns if found.moves else 0.0
        expected = self.value + (slope - self.slope) * found.length / 2
        step = math.remainder(found.phase - rest - turns * expected, 2 * math.pi)
        if not (slope or self.slope or abs(step) > SIGNIFICANT * found.error):
            return self
        return type(self)(expected + step / turns, slope)


@dataclass(frozen=True)
class Lock:
    """The receiver's state at one sample of the recording.

    Args:
        at: The index of that sample.
        dc: In the recording's units.
        level: The factor that brings the recording to the equalizer's operating point.
        image: The radians by which the I/Q image shows that the recording is turned.
        carrier: Those by which the constellation does.
        delay: In samples.
        residue: The DC at the output that carrier leakage leaves while the carrier turns.
        rms: The recording's, when `level` was last found.
        leakage: What was left beside the band at that time.
        active: Whether the last frame held a signal.
    """

    at: float
    dc: complex
    rms: float
    level: float = 1.0
    image: Track = Track()
    carrier: Track = Track()
    delay: Track = Track()
    residue: complex = 0.0
    leakage: float | None = None
    active: bool = False

    def moved(self, at: float) -> Self:
        """The state that is expected at another sample."""
        image, carrier, delay = (
            t.after(at - self.at) for t in (self.image, self.carrier, self.delay)
        )
        return replace(self, at=at, image=image, carrier=carrier, delay=delay)


@dataclass(frozen=True)
class Estimator:
    """Finds the state from one frame after another."""

    signature: Signature
    equalizer: Equalizer
    is_complex: bool

    @property
    def learned(self) -> Lock:
        """The state under which the equalizer was fitted."""
        known = self.signature
        dc = complex(*known.mean) if self.is_complex else known.mean[0]
        delay = Track(known.clock[2] if known.clock else 0.0)
        return Lock(0.0, dc, known.rms, carrier=Track(*known.drift), delay=delay)

    def updated(self, before: Lock, frame: Samples, first: int) -> Lock:
        """The state in the middle of a frame that begins at the sample `first`."""
        known, block = self.signature, self.signature.block
        lock = replace(before.moved(first + (len(frame) - 1) / 2), active=False)
        if len(frame) < FEWEST_BLOCKS * block:
            return lock
        mean, mean_error = statistics.offset(frame)
        w = frame - mean
        rms, rms_error = statistics.active_rms(w, block)
        if self._is_idle(w, rms, lock):
            return lock
        lock = self._in_step(replace(lock, active=True), w, first)

        # Both this level and the one that it is compared with have the error.
        changed = abs(math.log(rms / lock.rms)) > SIGNIFICANT * math.sqrt(2) * rms_error
        ratio = rms / lock.rms if changed else 1.0
        # An offset stays if it is the converter's, and goes with the signal if it is the link's.
        turn = cmath.exp(1j * (lock.image.value - before.image.value)) if self.is_complex else 1
        dc = min(lock.dc, lock.dc * ratio * turn, key=lambda dc: abs(dc - mean))
        dc_error = mean_error if abs(dc - mean) > SIGNIFICANT * mean_error else 0.0
        lock = replace(lock, dc=mean if dc_error else dc, rms=rms if changed else lock.rms)
        lock = self._levelled(lock, frame, ratio, dc_error)
        if known.corners is None:
            return lock
        # At first, the image tells best which quarter turn is meant.
        carrier = lock.image if before.leakage is None and lock.image.value else lock.carrier
        found = line(statistics.corner_product(self._output(lock, frame)), block)
        lock = replace(lock, carrier=carrier.following(found, known.corners, 4), residue=0.0)
        return self._without_leak(lock, frame) if lock.carrier.slope else lock

    def _without_leak(self, lock: Lock, frame: Samples) -> Lock:
        """The transmitter's carrier leakage turns with the carrier, and the receiver's DC stays."""
        turned = self._turned(lock.carrier, len(frame))
        if abs(lock.carrier.slope) * len(frame) > 2 * np.pi:  # which tells the two apart
            both = np.stack([np.ones(len(frame)), turned], axis=1)
            lock = replace(lock, dc=np.linalg.lstsq(both, frame)[0][0].item())
        residue, error = statistics.offset(self._output(lock, frame) / turned)
        return replace(lock, residue=residue) if abs(residue) > SIGNIFICANT * error else lock

    def _output(self, lock: Lock, frame: Samples) -> Samples:
        """The equalized frame, at the carrier phase at which it was received."""
        output = self._equalized(lock.level * self._straight(lock, frame))
        return output * self._turned(lock.image, len(frame))

    def _is_idle(self, w: Samples, rms: float, lock: Lock) -> bool:
        if rms <= (0 if lock.leakage is None else _IDLE * lock.rms):
            return True
        band = self.signature.band
        return has_room(band, self.is_complex) and Leakage(self._equalized, w, band).is_noise

    def _in_step(self, lock: Lock, w: Samples, first: int) -> Lock:
        """With the image's phase and the delay."""
        known, block = self.signature, self.signature.block
        if known.image:
            lag, rest = known.image
            found = line(statistics.image_product(w, lag), block)
            lock = replace(lock, image=lock.image.following(found, rest, 2))
        if known.clock:
            per_symbol, rest, _ = known.clock
            found = line(statistics.clock_product(w, first, per_symbol), block)
            lock = replace(lock, delay=lock.delay.following(found, rest, -2 * np.pi / per_symbol))
        return lock

    def _levelled(self, lock: Lock, frame: Samples, ratio: float, dc_error: float) -> Lock:
        """With the level, where the received one has changed by `ratio`."""
        known, by_loss = self.signature, lock.level / ratio
        if known.trim is None:
            return replace(lock, level=by_loss, leakage=0.0)
        trim, straight = known.trim, self._straight(lock, frame)
        leakage = Leakage(lambda v: self._equalized(trim * v), straight, known.band)
        lost = lock.leakage is None or ratio != 1
        if not (lost or dc_error or leakage(by_loss) > _WORSE * (lock.leakage or 0)):
            return lock
        start = leakage.searched(known.rms / lock.rms) if lost else by_loss
        level, dc = leakage.refined(start, dc_error)
        # Of explanations that are about as good: other loss, other drive, and then both.
        costs = {choice: leakage(choice, dc) for choice in (by_loss, lock.level, level)}
        level = next(c for c, cost in costs.items() if cost <= BETTER * min(costs.values()))
        turn = cmath.exp(1j * lock.image.value) if self.is_complex else 1
        return replace(lock, level=level, dc=lock.dc + dc * turn, leakage=costs[level])

    def _equalized(self, w: Samples) -> Samples:
        return self.equalizer(self.learned.dc + w)

    def _turned(self, track: Track, length: int) -> Samples:
        return np.exp(1j * (track.value + track.slope * (np.arange(length) - (length - 1) / 2)))

    def _straight(self, lock: Lock, frame: Samples) -> Samples:
        """The frame without DC, the image's turn and the fraction of its delay."""
        w = frame - lock.dc
        if self.signature.image:
            w = w / self._turned(lock.image, len(w))
        late = Curve(math.remainder(lock.delay.value, 1))
        return Recording(w, self.is_complex, delay=late).read(0, len(w)) if late.offset else w
