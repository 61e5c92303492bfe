"""Demodulating each pass of a looped waveform by itself, since averaging would hide errors."""

from contextlib import suppress

from unbend.captures.alignment import undo_all
from unbend.captures.result import Aligned
from unbend.errors import UnbendError
from unbend.measure.demodulation import Demodulated, demodulate
from unbend.waveforms.waveform import Waveform


def demodulate_passes(aligned: Aligned, waveform: Waveform) -> list[Demodulated]:
    """The symbols of each pass that the recording holds, whole or in part."""
    found = []
    if aligned.repeats > 1:
        samples, period = undo_all(aligned.recording.raw, aligned), waveform.samples.size
        first, stop = aligned.recording.span()
        first, stop = max(first, 0), min(stop, len(samples))
        for start in range(first, stop, period):
            with suppress(UnbendError):  # The last may hold too few symbols.
                part = samples[start : min(start + period, stop)]
                found.append(demodulate(part, waveform, start=start % period))
    return found or [demodulate(aligned.y, waveform, start=aligned.start)]
