"""`unbend inspect`."""

from pathlib import Path

from unbend.cli import _options as option
from unbend.errors import UnbendError


def inspect(
    input: str,
    /,
    *more: str,
    ports: option.Ports = None,
    report: Path | None = None,
    sample_rate: option.SampleRate = None,
    output_rate: option.OutputRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = "1",
    carrier_frequency: option.CarrierFrequency = None,
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Show the alignment and health of captures, without fitting a model.

    Args:
        input: What was sent, a file or data set that holds both signals, or a folder of captures.
        more: What was received, and then any further captures. FILE:NAME picks one of several.
        report: An HTML file to write, with plots. A refused capture gets one too. Those of
            several captures are numbered.
    """
    from unbend import formats
    from unbend.captures import Aligned, align
    from unbend.files import refuse_overwriting
    from unbend.report.findings import alignment_figures, alignment_table, findings_table
    from unbend.report.terminal import as_json, show

    settings = sample_rate, output_rate, bandwidth, carriers, carrier_frequency, sample_type
    captures, figures = option.captures_from([input, *more], ports, *settings), []
    sources = [
        f for names in captures for name in names if name for f in formats.source_files(name)
    ]
    for number, (names, capture) in enumerate(captures.items(), 1):
        page, title = option.numbered(report, number, len(captures)), option.titled(names)
        refuse_overwriting(sources, [page] if page else [])
        result: Aligned | str
        try:
            result = align(capture)
        except UnbendError as refusal:
            result = f"{title}: " * (len(captures) > 1) + str(refusal)
        if page is not None:
            from unbend.report.inspection import write_inspection

            write_inspection(page, title, capture, result)
        plots = f"The plots are in {page}." if page else "For plots, add --report FILE.html."
        if isinstance(result, str):
            raise UnbendError(f"{result} {plots}")
        figures.append(alignment_figures(result))
        if not json:
            heading = [f"{number}. {title}"] * (len(captures) > 1)
            show(*heading, alignment_table(result), findings_table(result), plots)
    if json:
        print(as_json(figures if figures[1:] else figures[0]))
