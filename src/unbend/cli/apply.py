"""`unbend apply`."""

from pathlib import Path

from unbend.cli._options import Json, SampleRate, SampleType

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
    reference: str | None = None,
    periodic: bool | None = None,
    sample_rate: SampleRate = None,
    sample_type: SampleType = None,
    json: Json = False,
) -> None:
    """Run a model over a signal.

    Args:
        model: A model.json.
        input: The wanted signal for a predistorter, or the received one for an equalizer.
        output: The file to write. Its extension picks the format.
        reference: For an equalizer, what was sent. The recording is first aligned to it.
        periodic: Take the signal as a loop. By default only when writing a .wv file.
    """
    import unbend
    from unbend import formats
    from unbend.applying import apply_to_file, equalize
    from unbend.files import refuse_overwriting
    from unbend.report.terminal import as_json, show

    sources = [file for path in (input, reference) if path for file in formats.source_files(path)]
    refuse_overwriting([model, *sources], formats.target_files(output))
    loaded, notes = unbend.load(model), []
    if reference is None:
        source = formats.open_signal(input, sample_rate, sample_type=sample_type)
        looped = output.suffix.lower() == ".wv" if periodic is None else periodic
        written, length = apply_to_file(loaded, source, output, looped), source.length
        notes = [_SAME_RECEIVER] * (loaded.role == "equalizer")
    else:
        capture = formats.read_capture(reference, input, sample_rate, sample_type=sample_type)
        signal = unbend.Signal(equalize(loaded, capture), capture.sample_rate or loaded.sample_rate)
        written, length = formats.write_signal(output, signal), len(signal.samples)
    notes += written.notes
    if json:
        print(as_json({"samples": length, "scale": written.scale, "notes": notes}))
    else:
        show(*notes, f"Wrote {length:,} samples to {output}")
