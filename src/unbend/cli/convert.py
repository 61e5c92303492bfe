"""`unbend convert`."""

from pathlib import Path

from unbend.cli._options import SampleRate, SampleType


def convert(
    input: str,
    output: Path,
    /,
    *,
    sample_rate: SampleRate = None,
    sample_type: SampleType = None,
    output_type: str | None = None,
) -> None:
    """Copy a signal into another file format.

    Args:
        input: The file to read. FILE:NAME picks one of several signals, and FILE:A,B pairs
            two columns as I and Q.
        output: Ends in .csv, .npy, .npz, .mat, .sigmf, .sigmf-meta, .wv, .wfm, .cf32, .ci16, ...
        output_type: Sample type of a raw or SigMF output, such as ci16.
    """
    from unbend import formats
    from unbend.files import refuse_overwriting, sparing
    from unbend.report.terminal import show, tell

    refuse_overwriting(formats.source_files(input), formats.target_files(output))
    source = formats.open_signal(input, sample_rate, sample_type=sample_type)
    # The copy may become the only one of a recording, so it has no author.
    with sparing(output.parent, None, output.name) as out:
        written = formats.write_blocks(
            out.folder / output.name,
            source.blocks,
            source.length,
            source.sample_rate,
            sample_type=output_type,
            markers=source.markers,
        )
    tell(*out.notes)
    kind = "complex" if source.is_complex else "real"
    show(f"Wrote {source.length:,} {kind} samples to {output}.", *written.notes)
