"""A model in fixed point, and the file that records its word formats."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pydantic
from numpy.typing import ArrayLike
from pydantic import Field

from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.graph.fixed.interpreter import IntegerProgram
from unbend.graph.fixed.tables import Words
from unbend.graph.ports import admitted, excerpt, lanes, single_precision, stacked, to_lanes
from unbend.graph.states import Follower
from unbend.models.model import Model
from unbend.signals import Samples, Signal

BITS = range(6, 25)
MOST_GUARD_BITS = 8
MOST_SEGMENTS = 1024
REVISION: Literal[2] = 2
DESIGN_FILE = "design.json"

_Range = Annotated[float, Field(gt=1e-30, lt=1e30)]


class Design(pydantic.BaseModel, extra="forbid", frozen=True):
    """What is built into hardware and stays when coefficients are reloaded.

    Attributes:
        input_range: The input, in the model's units, that a word of 2 ** (bits - 1) stands for.
        output_range: The same for the output.
        widest_input: The highest full scale that a retrained model may have.
        structure: A digest of the program and its tops.
        arithmetic: A digest of every stage.
        revision: 1 for a design from version 0.1.0. From 2 on, a complex product takes three
            multipliers, and a word without a sign fits the DSP port that those with one fit.
        tables: The segments in each table of a static gain, if the design has such tables.
        state_limit: The input magnitude up to which states follow the power, if there are any.
        tops: For each step, the power of two that its words reach.
    """

    format: Literal["unbend-design"] = "unbend-design"
    name: str = "unbend"
    bits: Annotated[int, Field(ge=BITS[0], le=BITS[-1])]
    guard_bits: Annotated[int, Field(ge=0, le=MOST_GUARD_BITS)]
    input_range: _Range
    output_range: _Range
    widest_input: _Range
    structure: str
    arithmetic: str
    revision: Literal[1, 2] = 1
    tables: Annotated[int, Field(ge=4, le=MOST_SEGMENTS)] | None = None
    state_limit: _Range | None = None
    tops: tuple[Annotated[int, Field(ge=-300, le=300)], ...]

    @property
    def mark(self) -> str:
        """What a core carries to show that it was built to this design."""
        return digest(self.model_dump(exclude=self._unstated))

    def as_json(self) -> str:
        return self.model_dump_json(indent=1, exclude=self._unstated) + "\n"

    @property
    def _unstated(self) -> set[str]:
        """The fields that came after the design's revision, or that only states need."""
        unused = {"state_limit"} if self.state_limit is None else set()
        return unused | ({"revision", "tables"} if self.revision == 1 else set())


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def read_design(folder: PathLike) -> Design:
    """The design in a folder that an export wrote."""
    path = Path(folder, DESIGN_FILE)
    try:
        return Design.model_validate_json(path.read_bytes())
    except OSError as error:
        cause = f"Cannot read {path}: {error.strerror}."
    except pydantic.ValidationError:
        cause = f"{path} is not a usable design file."
    raise UnbendError(f"{cause} Give --like the folder of an earlier export.")


def within(x: Samples, limit: float) -> Samples:
    """`x` with I and Q brought within `limit`, and its phase kept."""
    return x / np.maximum(np.maximum(abs(x.real), abs(x.imag)) / limit, 1)


@dataclass(frozen=True, eq=False)
class FixedModel:
    """A model in integers. Call it like the model, on samples in the same units.

    Attributes:
        words: The coefficients as integers, in the order of their addresses.
    """

    model: Model
    design: Design
    integer: IntegerProgram
    words: tuple[int, ...]

    @property
    def bits(self) -> int:
        return self.design.bits

    @property
    def coefficient_bits(self) -> int:
        """The length of the longest of `words`."""
        return max(self.integer.stages[i].high for i in self.integer.coefficients).bit_length() + 1

    @property
    def latency(self) -> int:
        """The model's look-ahead: the samples by which the output of `run` lags its input."""
        return self.integer.program.latency

    @property
    def input_lsb(self) -> float:
        """What one count of an input word stands for, in the model's units."""
        return self.design.input_range / 2 ** (self.bits - 1)

    @property
    def output_lsb(self) -> float:
        """What one count of an output word stands for, in the model's units."""
        return self.design.output_range / 2 ** (self.bits - 1)

    @property
    def most_power(self) -> int:
        """The highest word of the power that states follow."""
        share = ((self.design.state_limit or 0) / self.design.input_range) ** 2
        return min(round(share * 2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1)

    @property
    def names(self) -> list[str]:
        """The name of each of `words`."""
        return [str(self.integer.program.steps[i].label) for i in self.integer.coefficients]

    def __call__(self, x: ArrayLike | Signal) -> Samples:
        """The output for `x`: as long as `x` and not delayed. Over-range input is limited."""
        samples, program, late = _admitted(self.model, x), self.integer.program, self.latency
        length, outputs = samples.shape[-1], lanes(program.outputs)
        kind = np.result_type(single_precision(program.outputs), float)
        y = np.zeros((len(program.outputs), length), kind)

        def write(at: slice, words: Words) -> None:
            block = y[:, at.start - late : at.stop - late]
            for (row, part), column in zip(outputs, words.T, strict=True):
                np.multiply(column, self.output_lsb, out=(block.imag if part else block.real)[row])

        def read(at: slice) -> Words:
            return (
                self._counts(excerpt(samples, at.start, at.stop)) if whole is None else whole[:, at]
            )

        whole = None
        if self.model.wiring.states:  # which no block can work out by itself
            whole = self.with_states(self._counts(excerpt(samples, 0, length + late)).T).T
        self.integer.run_blocks(self.words, range(late, length + late), read, write)
        return stacked(y)

    def encode(self, x: ArrayLike | Signal) -> Words:
        """The input words for `x`: for each port a column for I and, if complex, one for Q."""
        return self._counts(_admitted(self.model, x)).T.astype(int, order="C")

    def with_states(self, words: Words) -> Words:
        """Input words, with a further column for each of the model's states."""
        follower = Follower(self.model.wiring.states)
        return follower.beside_words(words, self.model.wiring.count, self.bits, self.most_power)

    def _counts(self, samples: Samples) -> Words:
        """A row of words for each lane."""
        ports, limit = self.model.program.given, self.design.input_range - self.input_lsb
        rows = to_lanes(samples, ports).T.astype(float, copy=False)
        if rows.size and max(rows.max(), -rows.min()) > limit:
            rows = to_lanes(within(samples.astype(np.result_type(samples, float)), limit), ports).T
        rows /= self.input_lsb
        return np.rint(rows, out=rows).astype(np.int32)

    def run(self, words: Words) -> Words:
        """A row of output words for each row of input words, as the C and the Verilog give them."""
        words, columns = np.asarray(words), len(lanes(self.model.program.given))
        if words.dtype.kind != "i" or words.shape[1:] != (columns,):
            raise UnbendError(
                f"Pass signed integers of shape (samples, {columns}), as encode does."
            )
        return self.integer.run(self.words, self.with_states(words))


def _admitted(model: Model, x: ArrayLike | Signal) -> Samples:
    if isinstance(x, Signal):
        model.conditions.check_rate(x.sample_rate)
        x = x.samples
    return admitted(x, model.program.given)


def in_double(model: Model, x: ArrayLike | Signal) -> Samples:
    """`x` in double precision, complex if the model is."""
    return _admitted(model, x).astype(complex if model.is_complex else float, copy=False)
