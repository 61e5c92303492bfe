"""`unbend apply`."""

from pathlib import Path
from typing import Literal

from unbend.cli._options import Json, SampleRate, SampleType
from unbend.errors import UnbendError

_GENERATOR_FILES = (".wv", ".wfm")
_SAME_RECEIVER = (
    "This assumes the receiver's state at the time of the fit: the same level, phase, DC and "
    "mirror, and no frequency offset. Give --reference to find them afresh."
)


def apply(
    model: Path,
    input: str,
    output: Path,
    /,
    *,
    level: Literal["learned", "as-is"] | None = None,
    reference: str | None = None,
    periodic: bool | None = None,
    sample_rate: SampleRate = None,
    sample_type: SampleType = None,
    json: Json = False,
) -> None:
    """Run a model over a signal.

    Args:
        model: A model.json.
        input: The wanted signal for a predistorter, or the received one for an equalizer. For
            several ports, a file with a channel for each, or NAME.wv for NAME-1.wv, NAME-2.wv.
        output: The file to write. Its extension picks the format.
        level: Scale the input to the level that the model learned, or take it as it is. By
            default a .wv file is scaled, and another is refused if its level is far off.
            An equalizer's blind receiver finds the level itself, and as-is turns it off.
        reference: For an equalizer, what was sent. The recording is first aligned to it.
        periodic: Take the signal as a loop. By default if its ends join, or for a .wv or .wfm file.
    """
    import unbend
    from unbend import formats
    from unbend.applying import apply_to_file, apply_to_ports, equalized, receive_to_file
    from unbend.files import refuse_overwriting, sparing
    from unbend.models.admission import admit, equalized_level
    from unbend.report.terminal import as_json, show, tell

    loaded, notes = unbend.load(model), []
    inputs = formats.channel_names(input, sample_type) if loaded.wiring.kind else [input]
    sources = [file for path in (*inputs, reference) if path for file in formats.source_files(path)]
    outputs = formats.channel_files(output, len(inputs)) if inputs[1:] else [output]
    refuse_overwriting([model, *sources], [f for one in outputs for f in formats.target_files(one)])
    if reference is not None and level is not None:
        raise UnbendError("With --reference the level is found afresh. Leave out --level.")
    with sparing(output.parent, "apply", output.name) as out:
        path = out.folder / output.name
        if periodic is None and output.suffix.lower() in _GENERATOR_FILES:
            periodic = True
        # A generator sets the level at which it plays such a file, whatever its samples.
        usual: Literal["learned"] | None = (
            "learned" if sources[0].suffix.lower() in _GENERATOR_FILES else None
        )
        if reference is None and loaded.wiring.kind:
            x, rate = formats.read_rows(inputs, sample_rate, sample_type=sample_type)
            written, found = apply_to_ports(loaded, x, rate, path, periodic, level or usual)
            length = x.shape[-1]
        elif reference is None:
            source = formats.open_signal(input, sample_rate, sample_type=sample_type)
            loaded.conditions.check_rate(source.sample_rate)
            length = source.length
            if loaded.blind and level != "as-is":
                written, found = receive_to_file(loaded, source, path, periodic)
            else:
                found = admit(loaded, source.blocks, level or usual)
                written = apply_to_file(loaded, source, path, periodic, found)
                notes = [_SAME_RECEIVER] * (loaded.role == "equalizer")
        else:
            capture = formats.read_capture(reference, input, sample_rate, sample_type=sample_type)
            samples, received = equalized(loaded, capture)
            found, length = equalized_level(loaded, received), len(samples)
            rate = capture.sample_rate or loaded.sample_rate
            written = formats.write_signal(path, unbend.Signal(samples, rate))
    tell(*out.notes)
    notes += written.notes
    if json:
        levels = {"input_scale": found.scale, "level_db": found.db, "limited_share": found.limited}
        print(as_json({"samples": length, "scale": written.scale, **levels, "notes": notes}))
    else:
        show(str(found), *notes, f"Wrote {length:,} samples to {output}")
