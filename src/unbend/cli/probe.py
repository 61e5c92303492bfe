"""`unbend probe`."""

from pathlib import Path

from unbend.cli import _options as option


def probe(
    input: str,
    output: Path,
    /,
    *,
    ports: option.Ports = None,
    sample_rate: option.SampleRate = None,
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Write the signal to record: yours, with weak noise where a predistorter will drive.

    Args:
        input: The wanted signal.
        output: The file to write, in the same units. Its extension picks the format.
    """
    import numpy as np

    import unbend
    from unbend import formats
    from unbend.captures.probing import RADIATES
    from unbend.files import refuse_overwriting, sparing
    from unbend.measure.blocks import decibels, energy, rms
    from unbend.report.terminal import as_json, show, tell

    names = formats.channel_names(input, sample_type) if ports else [input]
    outputs = formats.channel_files(output, len(names)) if names[1:] else [output]
    sources = [file for name in names for file in formats.source_files(name)]
    refuse_overwriting(sources, [file for one in outputs for file in formats.target_files(one)])
    if names[1:]:
        (x, rate), markers = formats.read_rows(names, sample_rate, sample_type=sample_type), b""
    else:
        source = formats.open_signal(input, sample_rate, sample_type=sample_type)
        x, rate, markers = source.read(), source.sample_rate, source.markers
    sent = unbend.probe(x)
    with sparing(output.parent, "probe", output.name) as out:
        path = out.folder / output.name
        if names[1:]:
            written = formats.write_channels(path, sent, rate)
        else:
            written = formats.write_blocks(
                path, [sent].copy, len(sent), rate, reference_rms=rms(x), markers=markers
            )
    tell(*out.notes)
    is_new = not np.array_equal(sent, x)
    unchanged = "The signal is unchanged: it is a probe already, or its band leaves no room."
    notes = [RADIATES if is_new else unchanged, *written.notes]
    if json:
        added_db = decibels(energy(sent - x) / energy(x)) if is_new else None
        figures = {"samples": x.shape[-1], "noise_db": added_db, "scale": written.scale}
        print(as_json(figures | {"notes": notes}))
    else:
        show(*notes, f"Wrote {output}. Play it, record the output, and give both to unbend fit.")
