"""`unbend inspect`."""

from pathlib import Path

from unbend.cli._options import (
    Bandwidth,
    Carriers,
    Json,
    OptionalHertz,
    SampleRate,
    SampleType,
    channel_from,
)
from unbend.errors import UnbendError


def inspect(
    input: str,
    output: str | None = None,
    /,
    *,
    report: Path | None = None,
    sample_rate: SampleRate = None,
    output_rate: OptionalHertz = None,
    bandwidth: Bandwidth = None,
    carriers: Carriers = 1,
    sample_type: SampleType = None,
    json: Json = False,
) -> None:
    """Show the alignment and health of a capture, without fitting a model.

    Args:
        input: What was sent, or a file or folder that holds both signals.
        output: What was received. FILE:NAME picks one of several signals.
        report: An HTML file to write, with plots. A refused capture gets one too.
        output_rate: The output's sample rate, where it differs and its file states none.
    """
    from dataclasses import replace

    from unbend import formats
    from unbend.captures import Aligned, align
    from unbend.files import refuse_overwriting
    from unbend.report.findings import alignment_figures, alignment_table, findings_table
    from unbend.report.terminal import as_json, show

    paths = [path for path in (input, output) if path is not None]
    if report is not None:
        refuse_overwriting([f for path in paths for f in formats.source_files(path)], [report])
    capture = formats.read_capture(input, output, sample_rate, sample_type=sample_type)
    if capture.sample_rate is None and (bandwidth is not None or output_rate is not None):
        raise UnbendError(f"{input} states no sample rate. Give --sample-rate as well.")
    capture = replace(
        capture,
        channel=channel_from(bandwidth, carriers) or capture.channel,
        output_rate=capture.output_rate if output_rate is None else output_rate,
    )
    result: Aligned | str
    try:
        result = align(capture)
    except UnbendError as refusal:
        result = str(refusal)
    if report is not None:
        from unbend.report.inspection import write_inspection

        write_inspection(report, " and ".join(Path(path).name for path in paths), capture, result)
    plots = f"The plots are in {report}." if report else "For plots, add --report FILE.html."
    if isinstance(result, str):
        raise UnbendError(f"{result} {plots}")
    if json:
        print(as_json(alignment_figures(result)))
    else:
        show(alignment_table(result), findings_table(result), plots)
