"""Turning a model into integers, for a new design or for one that is already built."""

from dataclasses import replace
from typing import TypedDict, Unpack

from numpy.typing import ArrayLike

from unbend.deploy.quantization.calibration import AFRESH, calibrated
from unbend.deploy.quantization.fixed_model import (
    BITS,
    FixedModel,
    read_design,
)
from unbend.deploy.quantization.stimulus import calibration_signal
from unbend.errors import UnbendError, whole_number
from unbend.files import PathLike
from unbend.models.model import Model
from unbend.signals import Signal

DEFAULT_BITS = 16


class Formats(TypedDict, total=False):
    """Options for the word formats. None takes the default.

    Attributes:
        guard_bits: How much longer the signals between input and output are, up to 24 bits in
            all. The default of 2 pays for their headroom.
        input_range: What a full-scale input word stands for. By default, 1.25 times the highest
            input that the model learned.
        output_range: The same for the output. A predistorter's is by default that of its input.
        tables: Put the static gains of a polynomial or a spline into tables of so many segments.
    """

    guard_bits: int | None
    input_range: float | None
    output_range: float | None
    tables: int | None


def quantize(
    model: Model,
    bits: int | None = None,
    calibrate: ArrayLike | Signal | None = None,
    *,
    like: PathLike | None = None,
    **formats: Unpack[Formats],
) -> FixedModel:
    """The model in integers. One that does not fit is refused with the stage that overflows.

    Args:
        bits: The length of samples and coefficients: 6 to 24, 16 by default.
        calibrate: An input on which to find the ranges. By default, noise with the level and
            spectrum that the model was learned for.
        like: The folder of an earlier export, whose word formats are to be kept.
        formats: `guard_bits`, `input_range`, `output_range` and `tables`, as in `Formats`.
    """
    x = calibration_signal(model, calibrate)
    if like is None:
        bits = whole_number(DEFAULT_BITS if bits is None else bits, "bits", BITS[-1], BITS[0])
        calibration = calibrated(model, x, **formats)
        return calibration.checked(calibration.fresh(bits), "Use more bits, or a lower order.")
    design = read_design(like)
    for name, asked in {"bits": bits, **formats}.items():
        if asked not in (None, built := getattr(design, name)):
            raise UnbendError(f"The design in {like} has {name} = {built}. Leave {name} out.")
    calibration = calibrated(
        model, x, design.guard_bits, design.input_range, design.output_range, design.tables
    )
    calibration = replace(calibration, revision=design.revision)
    return calibration.checked(calibration.within(design), AFRESH)
