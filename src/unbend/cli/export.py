"""`unbend export`."""

from pathlib import Path
from typing import Literal

from unbend.cli._options import Json, SampleType


def export(
    model: Path,
    /,
    *,
    to: Literal["fixed", "c", "verilog", "mat", "csv"],
    out: Path,
    bits: int | None = None,
    guard_bits: int | None = None,
    max_loss_db: float | None = None,
    floor_db: float = -50.0,
    calibrate: str | None = None,
    sample_type: SampleType = None,
    like: Path | None = None,
    input_range: float | None = None,
    output_range: float | None = None,
    name: str | None = None,
    vectors: int = 2000,
    entries: int = 256,
    json: Json = False,
) -> None:
    """Write a model as fixed point, C, Verilog or tables of coefficients.

    Args:
        model: A model.json.
        to: fixed compares all word lengths; c and verilog come with a `make test`; mat and csv
            hold named coefficients and a memory polynomial's look-up tables.
        out: The folder to write.
        bits: The length of samples and coefficients, 6 to 24. By default 16.
        guard_bits: How much longer the signals between input and output are. By default 2.
        max_loss_db: In place of --bits, take the shortest word length that loses no more.
        floor_db: The NMSE and ACLR that your system reaches in floating point. The loss is
            predicted against it.
        calibrate: An input signal on which to find the ranges. By default, noise with the level
            and spectrum that the model was learned for.
        like: The folder of an earlier export. Write this model's coefficients for that design.
        input_range: What a full-scale input word stands for, in the capture's units. By default,
            1.25 times the highest input that the model learned.
        output_range: The same for the output. A predistorter's is by default that of its input.
        name: Begins the names of generated files, functions and modules. By default unbend.
        vectors: The samples in the golden vectors.
        entries: The entries in each look-up table.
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
    signal = formats.read_signal(calibrate, sample_type=sample_type) if calibrate else None

    def write_page(exported: Exported, folder: Path) -> None:
        if exported.word_lengths:
            report.write_report(folder / page.name, exported, floor_db)

    exported = deploy.export(
        loaded,
        to,
        out,
        bits,
        signal,
        like,
        max_loss_db=max_loss_db,
        floor_db=floor_db,
        guard_bits=guard_bits,
        input_range=input_range,
        output_range=output_range,
        name=name,
        vectors=vectors,
        entries=entries,
        spare=inputs,
        beside=write_page,
    )
    names = [path.name for path in exported.files] + [page.name] * bool(exported.word_lengths)
    if json:
        print(as_json(report.figures(exported)))
        return
    show(*report.tables(exported, floor_db), f"Wrote {', '.join(names)} to {out}.")
    if "Makefile" in names:
        show("Run `make test` there to check it.")
