"""`unbend export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from unbend.cli._options import Flat, Json, SampleType
from unbend.options import ExportOptions

if TYPE_CHECKING:
    from unbend.signals import Samples, Signal


def export(
    model: Path,
    /,
    *,
    to: Literal["fixed", "c", "verilog", "onnx", "mat", "csv"],
    out: Path,
    options: Annotated[ExportOptions, Flat] = ExportOptions(),
    calibrate: str | None = None,
    sample_type: SampleType = None,
    like: Path | None = None,
    json: Json = False,
) -> None:
    """Write a model as fixed point, C, Verilog, ONNX or tables of coefficients.

    Args:
        model: A model.json.
        to: fixed compares all word lengths; c and verilog come with a `make test`; onnx is checked
            in ONNX Runtime; mat and csv hold named coefficients and a polynomial's look-up tables.
        out: The folder to write.
        calibrate: An input signal on which to find the ranges. By default, noise with the level
            and spectrum that the model was learned for.
        like: The folder of an earlier export. Write this model's coefficients for that design.
    """
    from unbend import deploy, formats
    from unbend.deploy.exporting import Exported
    from unbend.files import refuse_overwriting
    from unbend.models.file import load
    from unbend.report import export as report
    from unbend.report.terminal import as_json, show

    loaded, page = load(model), out / "word-lengths.html"
    inputs = [model, *(formats.source_files(calibrate) if calibrate else [])]
    refuse_overwriting(inputs, [page])
    signal = _calibration(calibrate, sample_type) if calibrate else None

    def write_page(exported: Exported, folder: Path) -> None:
        if exported.word_lengths:
            report.write_report(folder / page.name, exported, options.floor_db)

    exported = deploy.export(
        loaded,
        to,
        out,
        calibrate=signal,
        like=like,
        spare=inputs,
        beside=write_page,
        **vars(options),
    )
    if not isinstance(exported, Exported):
        if json:
            print(as_json(vars(exported)))
        else:
            checked = f"In ONNX Runtime it follows the model to {exported.nmse_db:.0f} dB NMSE."
            show(f"Wrote {exported.files[0]}. {checked} {exported.requires}".strip())
        return
    names = [path.name for path in exported.files] + [page.name] * bool(exported.word_lengths)
    if json:
        print(as_json(report.figures(exported)))
        return
    show(*report.tables(exported, options.floor_db), f"Wrote {', '.join(names)} to {out}.")
    if "Makefile" in names:
        show("Run `make test` there to check it.")


def _calibration(path: str, sample_type: str | None) -> "Samples | Signal":
    from unbend import formats
    from unbend.signals import Signal

    rows, rate = formats.read_rows([path], sample_type=sample_type)
    return rows if rows.ndim > 1 else Signal(rows, rate)
