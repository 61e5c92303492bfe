"""`unbend inspect`."""

from pathlib import Path

from unbend.cli import _options as option
from unbend.errors import UnbendError


def inspect(
    input: str,
    output: str | None = None,
    /,
    *,
    report: Path | None = None,
    sample_rate: option.SampleRate = None,
    output_rate: option.OutputRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = "1",
    carrier_frequency: option.CarrierFrequency = None,
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Show the alignment and health of a capture, without fitting a model.

    Args:
        input: What was sent, or a file or folder that holds both signals.
        output: What was received. FILE:NAME picks one of several signals.
        report: An HTML file to write, with plots. A refused capture gets one too.
    """
    from unbend import formats
    from unbend.captures import Aligned, align
    from unbend.files import refuse_overwriting
    from unbend.report.findings import alignment_figures, alignment_table, findings_table
    from unbend.report.terminal import as_json, show

    paths = [path for path in (input, output) if path is not None]
    if report is not None:
        refuse_overwriting([f for path in paths for f in formats.source_files(path)], [report])
    capture = option.capture_from(
        input, output, sample_rate, output_rate, bandwidth, carriers, carrier_frequency, sample_type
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
