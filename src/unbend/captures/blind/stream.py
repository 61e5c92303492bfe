"""An equalizer behind a blind receiver, block by block."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from unbend.captures.blind.lock import Estimator, Lock
from unbend.captures.sync.recording import REACH, Curve, Recording
from unbend.signals import Samples

_PIECE = 1 << 19


class BlindStream:
    """All that `push` and `flush` return, joined, equals `model(x)`.

    The state is found in the middle of each frame, and runs straight from one middle to the next.

    Args:
        admit: Checks a block, and takes the receiver's mirror out.
        reach: The equalizer's memory and look-ahead.

    Attributes:
        latency: The most results that are held back until more input comes, but for the delay.
        learned: The state under which the equalizer was fitted.
        lock: The last state that was found in a signal. None before there was one.
    """

    def __init__(
        self, estimator: Estimator, admit: Callable[[ArrayLike], Samples], reach: int
    ) -> None:
        self._estimator, self._admit, self._reach = estimator, admit, reach
        self._frame = estimator.signature.frame
        self.latency = 3 * self._frame // 2
        self._margin = reach + self._frame // 16
        self.learned = estimator.learned
        self.lock: Lock | None = None
        self._reset()

    def _reset(self) -> None:
        self._kept = self._admit(np.empty(0))
        self._first = self._received = self._framed = self._done = 0
        self._state = self.learned

    def whole(
        self, read: Callable[[int, int], Samples], length: int, periodic: bool
    ) -> Iterator[Samples]:
        """The results for a recording, piece by piece. If `periodic`, it repeats at both ends."""
        lead_out: ArrayLike = ()
        if periodic and length:
            margin = self._margin
            lead_out = np.resize(read(0, min(margin, length)), margin)
            self._first = -self._keep(
                np.resize(read(max(length - margin, 0), length)[::-1], margin)[::-1]
            )
        for start in range(0, length, _PIECE):
            yield self.push(read(start, min(start + _PIECE, length)))
        self._keep(lead_out)
        yield self.flush()

    def push(self, block: ArrayLike) -> Samples:
        """Take the next samples and return the results that they complete."""
        self._received += self._keep(block)
        parts = [self._nothing]
        while self._framed + self._frame <= self._received:
            parts.append(self._advanced(self._framed + self._frame))
        needed = self._done + math.floor(self._state.delay.value) - self._margin
        spent = max(min(needed, self._framed - self._frame) - self._first, 0)
        self._kept, self._first = self._kept[spent:], self._first + spent
        return np.concatenate(parts)

    def flush(self) -> Samples:
        """Return the results held back, as if silence followed, and start afresh."""
        parts = [self._advanced(self._received)] if self._framed < self._received else []
        last = self._state
        parts.append(self._rendered(last, last.moved(last.at + self._frame), self._received))
        self._reset()
        return np.concatenate(parts)

    @property
    def _nothing(self) -> Samples:
        return np.empty(0, np.complex64 if self._estimator.is_complex else np.float32)

    def _keep(self, block: ArrayLike) -> int:
        samples = self._admit(block)
        self._kept = np.concatenate(
            [self._kept, samples], dtype=np.result_type(self._nothing, float)
        )
        return len(samples)

    def _advanced(self, end: int) -> Samples:
        """The results up to the middle of the frame that ends here."""
        first, before = max(end - self._frame, 0), self._state
        frame = self._kept[first - self._first : end - self._first]
        state = self._estimator.updated(before, frame, first)
        self._state, self._framed = state, end
        self.lock = state if state.active else self.lock
        # What a gap held is no guide to the burst that follows it.
        before = before if before.active else state.moved(state.at - self._frame)
        return self._rendered(before, state, min(round(state.at - state.delay.value), end))

    def _rendered(self, a: Lock, b: Lock, stop: int) -> Samples:
        """The results up to `stop`, with the state on a straight line through `a` and `b`."""
        start = self._done
        if stop <= start:
            return self._nothing
        self._done, estimator = stop, self._estimator
        index = np.arange(start - self._reach, stop + self._reach)
        origin, span = a.at - a.delay.value, b.at - b.delay.value - (a.at - a.delay.value)
        part = (index - origin) / max(span, 1)

        def between(early: complex, late: complex) -> Samples | complex:
            return early if early == late else early + (late - early) * part

        delay = np.broadcast_to(between(a.delay.value, b.delay.value), index.shape)
        time = index + delay - self._first
        w = self._read(time, b.dc) + (b.dc - between(a.dc, b.dc))
        w *= between(a.level, b.level)
        turn = between(a.image.value, b.image.value)
        if estimator.is_complex:
            w *= np.exp(-1j * turn)
        recorded = (time > -1) & (time < len(self._kept))
        output = estimator.equalizer((self.learned.dc + w) * recorded)
        if estimator.is_complex:
            output *= np.exp(1j * (turn - between(a.carrier.value, b.carrier.value)))
            output -= between(a.residue, b.residue)
        return output[self._reach :][: stop - start]

    def _read(self, time: Samples, dc: complex) -> Samples:
        """What was kept, less `dc`, at evenly spaced times."""
        first, stop = math.floor(time[0]) - REACH, math.ceil(time[-1]) + REACH + 1
        index = np.arange(first, stop)
        raw = (self._kept.take(index, mode="clip") - dc) * (
            (index >= 0) & (index < len(self._kept))
        )
        step = (time[-1] - time[0]) / max(len(time) - 1, 1)
        delay = Curve(time[0] - first, step - 1 if abs(step - 1) > 1e-12 else 0.0)
        return Recording(raw, self._estimator.is_complex, delay=delay).read(0, len(time))
