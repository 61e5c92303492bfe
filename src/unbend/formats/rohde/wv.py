"""Rohde & Schwarz generator waveforms (`.wv`): text tags in braces, and 16-bit I and Q."""

import re
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from unbend.errors import UnbendError
from unbend.formats.binary import SampleType, Stretch, interleaved
from unbend.formats.limits import MAX_ENTRIES, MAX_HEADER_BYTES, parsing, require_at_most, truncated
from unbend.formats.raw import write_numbers
from unbend.formats.source import Source, stated_rate
from unbend.formats.writing import Waveform, Written
from unbend.measure.blocks import decibels

FULL_SCALE = 32767
_STORED = SampleType.named("ci16")
# A binary tag states its length, which counts the "#" before its bytes.
_TAG = re.compile(rb"[\s\0]*\{([^{}:]{1,80}?)(?:-(\d{1,18}): ?#|:([^}]*)\})")


def read(path: Path) -> list[Source]:
    texts, blocks = _tags(Stretch.whole(path))
    if "WWAVEFORM" in blocks:
        raise UnbendError("its waveform is encrypted, and only a generator can read it.")
    if not re.match(r"SM\w-M?WV", texts.get("TYPE", "")):
        raise UnbendError("it has no {TYPE: SMU-WV} tag, so it is no R&S waveform.")
    if "WAVEFORM" not in blocks:
        raise UnbendError("it is truncated or has no WAVEFORM tag. Copy or save it again.")
    count = (data := blocks["WAVEFORM"]).size // _STORED.size
    with parsing(".wv file"):
        if (promised := int(texts.get("SAMPLES", 0))) > count:
            raise truncated(promised, count, "samples")
        lengths = [int(n) for n in texts.get("MWV_SEGMENT_LENGTH", str(count)).split(",")]
        require_at_most(len(lengths), MAX_ENTRIES, "segments")
        starts = list(accumulate(lengths[:-1], initial=0))
        if "MWV_SEGMENT_START" in texts:
            starts = [int(start) for start in texts["MWV_SEGMENT_START"].split(",")]
        clocks = [texts.get("CLOCK")] * len(lengths)
        # In its other modes the generator has resampled every segment to CLOCK.
        if texts.get("MWV_SEGMENT_CLOCK_MODE", "UNCH").upper().startswith("UNCH"):
            clocks = [*own.split(",")] if (own := texts.get("MWV_SEGMENT_CLOCK")) else clocks
        segments = list(zip(starts, lengths, clocks, strict=True))
    signals = []
    for k, (start, length, clock) in enumerate(segments):
        stretch = data.part(start * _STORED.size, length * _STORED.size)
        (signal,) = interleaved(stretch, _STORED, scale=1 / FULL_SCALE)
        signal = replace(signal, name=str(k + 1), alias=texts.get(f"MWV_SEGMENT{k}_COMMENT", ""))
        rate = None if clock is None else stated_rate(clock)
        markers = _markers(texts, blocks, slice(start, start + length) if segments[1:] else None)
        signals.append(replace(signal, sample_rate=rate, markers=markers))
    return signals


def _markers(texts: dict[str, str], blocks: dict[str, Stretch], cut: slice | None) -> bytes:
    """The marker tags as they are, or `cut` to a segment."""
    tags = {k: v for k, v in texts.items() if k.startswith(("MARKER", "CONTROL LENGTH"))}
    for name, value in tags.items():
        if cut:
            changes = re.findall(r"(\d{1,18}) *: *([01])", value)
            states = {max(int(at) - cut.start, 0): on for at, on in changes if int(at) < cut.stop}
            tags[name] = ";".join(map("{}:{}".format, states, states.values()))
            tags[name] = tags[name] or str(cut.stop - cut.start)
    found = "".join(f"{{{name}: {value}}}" for name, value in tags.items()).encode("latin-1")
    if stored := blocks.get("CONTROL LIST WIDTH4"):  # Four bits a sample, the upper four first.
        data = stored.read(np.uint8, 0, stored.size)
        data = np.packbits(np.unpackbits(data).reshape(-1, 4)[cut]) if cut else data
        found += b"{CONTROL LIST WIDTH4-%d:#%b}" % (len(data) + 1, data.tobytes())
    return found


def _tags(file: Stretch) -> tuple[dict[str, str], dict[str, Stretch]]:
    texts, blocks, at = dict[str, str](), dict[str, Stretch](), 0
    for _ in range(MAX_ENTRIES):
        for window in (2**12, MAX_HEADER_BYTES):
            if tag := _TAG.match(file.part(at, min(window, file.size - at)).header()):
                break
        else:
            return texts, blocks
        name, at = tag[1].decode("latin-1").strip().upper(), at + tag.end()
        if tag[2] is None:
            texts[name] = tag[3].decode("latin-1").strip()
        else:
            blocks[name] = file.part(at, int(tag[2]) - 1)
            at = min(at + int(tag[2]), file.size)
    raise UnbendError(f"it holds more tags than the limit of {MAX_ENTRIES:,}. Save it again.")


def write(path: Path, waveform: Waveform) -> Written:
    if waveform.sample_rate is None:
        raise UnbendError("A .wv file needs a sample rate. Give one with --sample-rate.")
    peak, rms = waveform.levels
    if peak < 1e-30:
        raise UnbendError("The signal is silent, and a generator cannot set a level for it.")
    # A generator levels a waveform by the RMS in its header, so scaling up is as safe as down.
    scale = 1.0 if 0.5 <= peak <= 1 + 1e-6 else 1 / peak
    rms_db, peak_db = (max(0.0, -2 * decibels(level * scale)) for level in (rms, peak))
    header = (
        "{TYPE: SMU-WV,0}{COMMENT:Written by Unbend}"
        f"{{CLOCK:{waveform.sample_rate:.15g}}}{{LEVEL OFFS:{rms_db:.6f},{peak_db:.6f}}}"
        f"{{SAMPLES:{waveform.length}}}"
    )
    with path.open("wb") as file:
        file.write(header.encode() + waveform.markers)
        file.write(b"{WAVEFORM-%d:#" % (_STORED.size * waveform.length + 1))
        is_complex = write_numbers(file, waveform, _STORED, scale * FULL_SCALE)
        file.write(b"}")
    scaled = f"scaled by {2 * decibels(scale):+.2f} dB to full scale" * (scale != 1) or "not scaled"
    notes = [
        f"The samples were {scaled}, and none clips. The generator's level setting is their RMS, "
        f"and their peak is {rms_db - peak_db:.2f} dB above it."
    ]
    if waveform.reference_rms:
        change = 2 * decibels(rms / waveform.reference_rms)
        notes.append(f"Change the generator's level by {change:+.2f} dB from the original's.")
    else:
        own = f"The signal's own RMS is {rms:.4g}: set the level {decibels(rms**2):+.2f} dB"
        notes.append(f"{own} from the one at which you would play an RMS of 1.")
    if not is_complex:
        notes.append("The signal is real, so Q is zero.")
    return Written(path, tuple(notes), scale)
