"""Writing a model out, in any of the export formats."""

import dataclasses
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Unpack, get_args

from numpy.typing import ArrayLike

from unbend.captures.blind.account import required
from unbend.deploy import tables
from unbend.deploy.c.sources import c_files
from unbend.deploy.codegen import check_name
from unbend.deploy.quantization.fixed_model import DESIGN_FILE, FixedModel
from unbend.deploy.quantization.quantizing import Formats, quantize
from unbend.deploy.quantization.stimulus import calibration_signal, golden_input
from unbend.deploy.quantization.word_length import (
    FLOOR_DB,
    Precision,
    precision,
    shortest,
    word_lengths,
)
from unbend.deploy.verilog.sources import verilog_files
from unbend.errors import UnbendError, whole_number
from unbend.files import PathLike, refuse_overwriting, replacing
from unbend.models.model import Model
from unbend.signals import Signal

Target = Literal["fixed", "c", "verilog", "mat", "csv"]


@dataclass(frozen=True, eq=False)
class Exported:
    """What an export wrote.

    Args:
        precision: The figures of `fixed` on the calibration signal.
        word_lengths: Those of every word length, if they were compared.
        latency_clocks: Of the Verilog core.
        requires: What the design around an equalizer must supply, in place of its blind receiver.
    """

    files: tuple[Path, ...]
    fixed: FixedModel
    precision: Precision
    word_lengths: tuple[Precision, ...]
    latency_clocks: int | None
    requires: str


def export(
    model: Model,
    to: Target,
    out: PathLike,
    bits: int | None = None,
    calibrate: ArrayLike | Signal | None = None,
    like: PathLike | None = None,
    *,
    max_loss_db: float | None = None,
    floor_db: float = FLOOR_DB,
    name: str | None = None,
    vectors: int = 2000,
    entries: int = 256,
    spare: Iterable[PathLike] = (),
    beside: Callable[[Exported, Path], None] | None = None,
    **formats: Unpack[Formats],
) -> Exported:
    """Write `model` into the folder `out`. For the arguments not listed, see `quantize`.

    Args:
        to: "fixed" (the integer coefficients, and the figures of every word length), "c",
            "verilog", "mat" or "csv".
        max_loss_db: In place of `bits`, take the shortest word length that loses no more.
        floor_db: The NMSE and ACLR reached in floating point, against which the loss is predicted.
        name: Begins the names of generated files, functions and modules. By default "unbend".
        vectors: The samples in the golden vectors.
        entries: The entries in each look-up table of a memory polynomial.
        spare: Files that must not be overwritten.
        beside: Writes further files into the folder that it is given, to be replaced with these.
    """
    if to not in get_args(Target):
        raise UnbendError(f"Cannot export to {to!r}. Choose from {', '.join(get_args(Target))}.")
    vectors, entries = (
        whole_number(vectors, "vectors", 1_000_000, 64),
        whole_number(entries, "entries", 4096, 2),
    )
    if max_loss_db is not None and (bits is not None or like is not None):
        raise UnbendError("A loss limit chooses the word length. Leave out --bits and --like.")
    folder, built = Path(out), None if like is None else Path(like)
    x = calibration_signal(model, calibrate)
    compared = []
    if max_loss_db is not None or (to == "fixed" and like is None):
        compared = word_lengths(model, x, floor_db=floor_db, **formats)
    if max_loss_db is not None:
        bits = shortest(compared, max_loss_db)
    fixed = quantize(model, bits, x, like=like, **formats)
    if built and name not in (None, fixed.design.name):
        raise UnbendError(f"The design in {like} is named {fixed.design.name}. Leave the name out.")
    design = fixed.design.model_copy(
        update={"name": check_name(fixed.design.name if name is None else name)}
    )
    fixed = dataclasses.replace(fixed, design=design)
    figures = precision(fixed, x, floor_db)

    files: Mapping[str, str | bytes]
    clocks = None
    if to == "c":
        files = c_files(fixed, golden_input(model, x, vectors))
    elif to == "verilog":
        files, clocks = verilog_files(fixed, golden_input(model, x, vectors), built)
    elif to == "mat":
        files = {f"{design.name}.mat": tables.mat_file(fixed, entries)}
    else:
        files = tables.csv_files(fixed, entries)
        files = files if to == "csv" else {"words.csv": files["words.csv"]}
    files = {**files, DESIGN_FILE: design.model_dump_json(indent=1) + "\n"}
    if requires := required(model.blind) if model.blind else "":
        files = {**files, "receiver.txt": textwrap.fill(requires, 100) + "\n"}

    paths = tuple(folder / file for file in files)
    refuse_overwriting([*spare, *([built / DESIGN_FILE] if built else [])], paths)
    if not (folder / DESIGN_FILE).exists() and (foreign := [p for p in paths if p.exists()]):
        raise UnbendError(f"{foreign[0]} is not from an earlier export. Choose another folder.")
    exported = Exported(paths, fixed, figures, tuple(compared), clocks, requires)
    with replacing(folder / DESIGN_FILE) as scratch:
        for file, content in files.items():
            scratch.with_name(file).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        if beside:
            beside(exported, scratch.parent)
    return exported
