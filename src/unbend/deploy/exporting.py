"""Writing a model out, in any of the export formats."""

import dataclasses
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from numpy.typing import ArrayLike

from unbend.captures.blind.account import required
from unbend.deploy import tables
from unbend.deploy.c.sources import c_files
from unbend.deploy.codegen import check_name
from unbend.deploy.quantization.fixed_model import DESIGN_FILE, FixedModel
from unbend.deploy.quantization.quantizing import Formats, quantize
from unbend.deploy.quantization.stimulus import calibration_signal, golden_input
from unbend.deploy.quantization.word_length import (
    Precision,
    precision,
    shortest,
    word_lengths,
)
from unbend.deploy.verilog.resources import Core
from unbend.deploy.verilog.sources import verilog_files
from unbend.errors import UnbendError, require_extra
from unbend.files import PathLike, refuse_overwriting, replacing
from unbend.models.model import Model
from unbend.options import ExportOptions
from unbend.signals import Samples, Signal

Target = Literal["fixed", "c", "verilog", "onnx", "mat", "csv"]


@dataclass(frozen=True, eq=False)
class Exported:
    """What an export wrote.

    Args:
        precision: The figures of `fixed` on the calibration signal.
        word_lengths: Those of every word length, if they were compared.
        core: The figures of the Verilog core.
        requires: What the design around an equalizer must supply, in place of its blind receiver.
    """

    files: tuple[Path, ...]
    fixed: FixedModel
    precision: Precision
    word_lengths: tuple[Precision, ...]
    core: Core | None
    requires: str

    @property
    def latency_clocks(self) -> int | None:
        return self.core.latency_clocks if self.core else None


@dataclass(frozen=True)
class ExportedOnnx:
    """An export that stays in floating point.

    Args:
        nmse_db: Of ONNX Runtime's output against the model's, on the golden input.
        requires: As in `Exported`.
    """

    files: tuple[Path, ...]
    nmse_db: float
    requires: str


def export(
    model: Model,
    to: Target,
    out: PathLike,
    bits: int | None = None,
    calibrate: ArrayLike | Signal | None = None,
    like: PathLike | None = None,
    *,
    spare: Iterable[PathLike] = (),
    beside: Callable[[Exported, Path], None] | None = None,
    **keywords: Any,
) -> Exported | ExportedOnnx:
    """Write `model` into the folder `out`. For the arguments not listed, see `quantize`.

    Args:
        to: "fixed" (the integer coefficients, and the figures of every word length), "c",
            "verilog", "onnx", "mat" or "csv".
        spare: Files that must not be overwritten.
        beside: Writes further files into the folder that it is given, to be replaced with these.
        keywords: `name`, `vectors` and the other fields of `unbend.options.ExportOptions`.
    """
    if to not in get_args(Target):
        raise UnbendError(f"Cannot export to {to!r}. Choose from {', '.join(get_args(Target))}.")
    options = ExportOptions(bits=bits, **keywords)
    max_loss_db, floor_db, name = options.max_loss_db, options.floor_db, options.name
    formats: Formats = {key: getattr(options, key) for key in Formats.__annotations__}  # type: ignore[assignment]
    if to != "verilog" and (options.samples_per_clock or options.clocks_per_sample):
        raise UnbendError("Only a Verilog core has a clock. Export to verilog, or leave that out.")
    if max_loss_db is not None and (bits is not None or like is not None):
        raise UnbendError("A loss limit chooses the word length. Leave out --bits and --like.")
    folder, built = Path(out), None if like is None else Path(like)
    x = calibration_signal(model, calibrate)
    if to == "onnx":
        return _onnx(model, golden_input(model, x, options.vectors), folder, built, options, spare)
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
    core = None
    if to == "c":
        files = c_files(fixed, golden_input(model, x, options.vectors))
    elif to == "verilog":
        files, core = verilog_files(fixed, golden_input(model, x, options.vectors), built, options)
    elif to == "mat":
        files = {f"{design.name}.mat": tables.mat_file(fixed, options.entries)}
    else:
        files = tables.csv_files(fixed, options.entries)
        files = files if to == "csv" else {"words.csv": files["words.csv"]}
    files = {**files, DESIGN_FILE: design.as_json()}
    if requires := _required(model):
        files = {**files, "receiver.txt": textwrap.fill(requires, 100) + "\n"}

    paths = tuple(folder / file for file in files)
    refuse_overwriting([*spare, *([built / DESIGN_FILE] if built else [])], paths)
    if not (folder / DESIGN_FILE).exists() and (foreign := [p for p in paths if p.exists()]):
        raise UnbendError(f"{foreign[0]} is not from an earlier export. Choose another folder.")
    exported = Exported(paths, fixed, figures, tuple(compared), core, requires)
    with replacing(folder / DESIGN_FILE) as scratch:
        for file, content in files.items():
            scratch.with_name(file).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        if beside:
            beside(exported, scratch.parent)
    return exported


def _required(model: Model) -> str:
    return required(model.blind) if model.blind else ""


def _onnx(
    model: Model,
    x: Samples,
    folder: Path,
    built: Path | None,
    options: ExportOptions,
    spare: Iterable[PathLike],
) -> ExportedOnnx:
    if built or options != ExportOptions(name=options.name, vectors=options.vectors):
        raise UnbendError("ONNX holds the model in floating point. Leave the word formats out.")
    for module, name in (("onnx", "ONNX"), ("onnxruntime", "ONNX Runtime")):
        require_extra(module, "onnx", f"This export needs {name}")
    from unbend.deploy.onnx_graph import is_own, onnx_file, runtime_error_db

    path = folder / f"{check_name('unbend' if options.name is None else options.name)}.onnx"
    refuse_overwriting(spare, [path])
    if path.exists() and not is_own(path):
        raise UnbendError(f"{path} is not from an earlier export. Choose another folder.")
    content = onnx_file(model, path.stem)
    exported = ExportedOnnx((path,), runtime_error_db(content, model, x), _required(model))
    with replacing(path) as scratch:
        scratch.write_bytes(content)
    return exported
