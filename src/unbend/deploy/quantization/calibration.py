"""Fitting a model into word formats, from what a calibration signal shows of it."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from unbend.deploy.quantization.fixed_model import (
    BITS,
    MOST_GUARD_BITS,
    MOST_SEGMENTS,
    REVISION,
    Design,
    FixedModel,
    digest,
    within,
)
from unbend.deploy.quantization.peak_and_silence import peak_word, silenced
from unbend.deploy.quantization.stimulus import OVER_RANGE, driven, loudest
from unbend.errors import UnbendError, require_positive, whole_number
from unbend.graph.cores import single_threaded_blas
from unbend.graph.fixed.interpreter import IntegerProgram
from unbend.graph.fixed.ranges import applied, magnitudes, sensitivity, sums
from unbend.graph.fixed.scaling import (
    HEADROOM,
    NEVER_NEGATIVE,
    choose_tops,
    describe,
    lower,
    node_arguments,
    reaches,
    round_together,
)
from unbend.graph.program import Program
from unbend.graph.rewriting import PRE_SUMS, fused, three_multiplies
from unbend.graph.states import states_of
from unbend.graph.tabulating import TABLES, Gain, with_gains, with_tables
from unbend.measure import nmse_db
from unbend.models.model import Model
from unbend.models.scaling import SILENCERS
from unbend.signals import Samples

_GUARD_BITS = 2
_DSP_BITS = 18  # of a signed operand, in the FPGAs of AMD, Intel and Lattice alike
_MOST_ROUNDED_TOGETHER = 2500
_MOST_DOUBLINGS = 6
# Room for coefficients may cost this much NMSE, and any that is beyond what a word length needs.
_PRICE_OF_ROOM_DB, _ENOUGH_DB = 0.7, {12: -60, 16: -72, 24: -108}
# Small moves are true to the first-order model; cancelling coefficients gain by larger ones.
_DAMPINGS = (1e-3, 1e-6)
AFRESH = "Export it without --like, and build the design again."


def calibrated(
    model: Model,
    x: Samples,
    guard_bits: int | None = None,
    input_range: float | None = None,
    output_range: float | None = None,
    tables: int | None = None,
) -> "Calibration":
    """A calibration on `x`, with the default for each format that is not given."""
    guard_bits = whole_number(
        _GUARD_BITS if guard_bits is None else guard_bits, "guard_bits", MOST_GUARD_BITS, 0
    )
    if tables is not None and whole_number(tables, "tables", MOST_SEGMENTS, 4).bit_count() > 1:
        raise UnbendError(f"A table's segments are a power of two, such as 64, and not {tables}.")
    if not np.diff(model.limited(loudest(x))).any():
        raise UnbendError("The model's output does not depend on its input. Fit it again.")
    model = model.with_output_scale()
    if input_range is None:
        input_range = OVER_RANGE * max(model.full_scale, model.peak or 0)
    require_positive(input_range, "The input range")
    if output_range is None and model.peak is not None:
        output_range = max(input_range, model.peak)
    elif output_range is None:
        highest = (np.abs(model.limited(part)).max() for part in (x, driven(model, x, OVER_RANGE)))
        output_range = HEADROOM * float(max(highest))
    require_positive(output_range, "The output range")
    return Calibration(model, x, guard_bits, float(input_range), float(output_range), tables)


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `x` shows of a model whose input and output ranges are both scaled to 1."""

    model: Model
    x: Samples
    guard_bits: int
    input_range: float
    output_range: float
    tables: int | None = None
    revision: Literal[1, 2] = REVISION
    _errors_db: WeakKeyDictionary[FixedModel, float] = field(default_factory=WeakKeyDictionary)

    def fresh(self, bits: int) -> FixedModel:
        """The model in a design of its own, with as much room for coefficients as comes cheap."""
        program, learned = self._program, self.model.coefficients
        affordable = bits - max(_GUARD_BITS - self.guard_bits, 0)
        tops = choose_tops(program, self._usual, self._extreme, learned, affordable)
        for coefficient, signal in program.tags[SILENCERS]:
            tops[coefficient] = tops[signal]
        fixed = self._designed(tops, bits)
        enough_db = np.interp(bits, [*_ENOUGH_DB], [*_ENOUGH_DB.values()])
        allowed_db = max(self.error_db(fixed) + _PRICE_OF_ROOM_DB, enough_db)
        designs = {0: fixed}

        def too_coarse(doublings: int) -> bool:
            pairs = zip(tops, program.steps, strict=True)
            roomier = [top + doublings * (step.label in learned) for top, step in pairs]
            designs[doublings] = self._designed(roomier, bits)
            return self.error_db(designs[doublings]) > allowed_db

        return designs[bisect_left(range(1, _MOST_DOUBLINGS + 1), True, key=too_coarse)]

    def _designed(self, tops: list[int], bits: int) -> FixedModel:
        for (index,) in self._program.tags.get(PRE_SUMS, ()):
            tops[index] = max(tops[i] for i in self._program.steps[index].reads) + 1
        integer = self._lowered(tops, bits)
        design = Design(
            bits=bits,
            guard_bits=self.guard_bits,
            input_range=self.input_range,
            output_range=self.output_range,
            widest_input=max(self.input_range, OVER_RANGE * self.model.full_scale),
            structure=self._digest(tops),
            arithmetic=digest(integer.stages),
            revision=self.revision,
            tables=self.tables,
            state_limit=self.model.state_limit if self.model.wiring.states else None,
            tops=tuple(tops),
        )
        return self._loaded(design, integer, "Give a larger output range.")

    def _digest(self, tops: list[int]) -> str:
        return digest((self._program.steps, tops, *states_of(self._program.inputs)))

    def within(self, design: Design) -> FixedModel:
        """The model in a design that was made for another of its structure."""
        if self._digest([*design.tops]) != design.structure:
            raise UnbendError(
                "The design was made for a model of another structure or role. Retrain that model "
                "with `unbend fit --like`, or export this one without --like."
            )
        integer = self._lowered(design.tops, design.bits)
        if digest(integer.stages) != design.arithmetic:
            raise UnbendError(f"The design is from another version of Unbend. {AFRESH}")
        if self.model.full_scale > design.widest_input:
            raise UnbendError(
                f"The input overflows the design: the model's full scale is "
                f"{self.model.full_scale:.4g}, and there is room for {design.widest_input:.4g}. "
                f"{AFRESH}"
            )
        return self._loaded(design, integer, AFRESH)

    def error_db(self, fixed: FixedModel) -> float:
        """The NMSE of `fixed` against the model."""
        if fixed not in self._errors_db:
            self._errors_db[fixed] = nmse_db(fixed(self.excerpt).ravel(), self.reference.ravel())
        return self._errors_db[fixed]

    def checked(self, fixed: FixedModel, remedy: str) -> FixedModel:
        """`fixed`, unless most of its word length has gone to range and too little to precision."""
        error_db = self.error_db(fixed)
        if error_db <= worst_usable_db(fixed.bits):
            return fixed
        culprit = self._culprit(fixed)
        if fixed.integer.program.steps[culprit].op == "table":
            raise UnbendError(
                f"With tables of {self.tables} segments, the output's NMSE is {error_db:.0f} dB. "
                f"Give them more segments. {remedy}"
            )
        raise UnbendError(
            f"The model does not fit {fixed.bits} bits: "
            f"{describe(fixed.integer.program, culprit)} overflows unless it is scaled "
            f"so coarsely that the output's NMSE is {error_db:.0f} dB. {remedy}"
        )

    @cached_property
    def excerpt(self) -> Samples:
        return loudest(self.x)

    @cached_property
    def reference(self) -> Samples:
        """The floating-point output for `excerpt`."""
        return self.model.limited(self.excerpt)

    @cached_property
    def _factored(self) -> tuple[Program, list[Gain]]:
        if not self.tables:
            return self.model.program, []
        program, gains = with_gains(self.model.program)
        if not gains:
            raise UnbendError(
                "The model has no gain for a table: that takes three terms of a polynomial or a "
                "spline at the same lags. Leave --tables out."
            )
        return program, gains

    @cached_property
    def _program(self) -> Program:
        """What is calibrated. Where the hardware has a table, this still adds up the gain."""
        program = fused(self._factored[0])
        return program if self.revision == 1 else three_multiplies(program)

    @cached_property
    def _hardware(self) -> tuple[Program, list[int]]:
        """The program in integers, and the step of `_program` that each of its own stands for."""
        return with_tables(self._program, self.tables or 0)

    @cached_property
    def _values(self) -> dict[str, float]:
        return self.model.values(self.input_range, self.output_range)

    def _scaled(self, x: Samples) -> Samples:
        return (
            within(x, min(self.input_range, OVER_RANGE * self.model.full_scale)) / self.input_range
        )

    @cached_property
    def _usual(self) -> list[float]:
        return self._magnitudes(self.x, driven(self.model, self.x, 1))

    @cached_property
    def _extreme(self) -> list[float]:
        return self._magnitudes(driven(self.model, self.x, OVER_RANGE))

    def _magnitudes(self, *signals: Samples) -> list[float]:
        found = magnitudes(self._program, self._values, [*map(self._scaled, signals)])
        for index in np.flatnonzero(~np.isfinite(found))[:1]:
            raise UnbendError(
                f"{describe(self._program, index)} overflows even in floating point. "
                "Fit the model again."
            )
        return found

    @cached_property
    def _sensitivity(self) -> Samples:
        program = self._program
        return sensitivity(
            program, self._values, self._scaled(self.excerpt), bool(program.tags[SILENCERS])
        )

    def _lowered(self, tops: Sequence[int], bits: int) -> IntegerProgram:
        (program, origins), inner = self._hardware, min(bits + self.guard_bits, BITS[-1])
        short = ("input", "coefficient", "limit", "table")
        lengths = [bits if step.op in short else inner for step in program.steps]
        lengths[program.results.start :] = [bits] * len(program.results)
        for coefficient, signal in program.tags[SILENCERS]:
            lengths[coefficient] = lengths[signal]
        if self.revision > 1:
            for index, step in enumerate(program.steps):
                lengths[index] -= step.op in NEVER_NEGATIVE and lengths[index] == _DSP_BITS
        return lower(program, [tops[i] for i in origins], lengths)

    def _loaded(self, design: Design, integer: IntegerProgram, remedy: str) -> FixedModel:
        program, most = integer.program, 2 ** (design.bits - 1) - 1
        for index, origin in enumerate(self._hardware[1]):
            if not reaches(top := design.tops[origin], magnitude := self._usual[origin]):
                raise UnbendError(
                    f"The model does not fit the design: {describe(program, index)} overflows, "
                    f"at {magnitude / 2.0**top:.4g} times its range. {remedy}"
                )
        names = [str(program.steps[i].label) for i in integer.coefficients]
        units = 2.0 ** np.array([integer.stages[i].exponent for i in integer.coefficients])
        values = dict(self._values)
        for gain, (table, *nodes) in zip(self._factored[1], program.tags[TABLES], strict=True):
            found = gain(node_arguments(integer, table), self._values)
            values |= zip((str(program.steps[i].label) for i in nodes), found, strict=True)
        exact = np.array([values[name] for name in names]) / units
        words = np.clip(np.rint(exact), -most, most).astype(int).tolist()
        if self.model.peak is not None:
            address, words[address] = peak_word(integer, self.model.peak / self.output_range)
        choices = [words]
        if len(names) <= _MOST_ROUNDED_TOGETHER and not self.tables:
            scaling = {i: words[i] for i, n in enumerate(names) if n not in self.model.coefficients}
            effect = self._sensitivity * np.outer(units, units)
            with single_threaded_blas():
                choices = [round_together(exact, effect, scaling, most, d) for d in _DAMPINGS]
        models = [FixedModel(self.model, design, integer, silenced(integer, w)) for w in choices]
        return min(models, key=self.error_db)

    def _culprit(self, fixed: FixedModel) -> int:
        """Follow the error back from the output to the stage at which most of it arises."""
        program, origins = self._hardware
        x = fixed.with_states(fixed.encode(self.excerpt))
        exact = next(sums(self._program, self._values, within(self.excerpt / self.input_range, 1)))
        trace = fixed.integer.trace(fixed.words, x[: exact.shape[1]])

        def error(index: int) -> float:
            wanted = applied(program.steps[index], exact[origins[index]])
            got = trace[index] * 2.0 ** fixed.integer.stages[index].exponent
            return float(
                np.sum((got - wanted) ** 2) / (np.sum(np.square(wanted, dtype=float)) or 1)
            )

        index = max(program.results, key=error)
        while True:
            read = set(program.steps[index].reads)
            worst = max(
                (i for i in read if not program.steps[i].is_stored), key=error, default=None
            )
            if worst is None or error(worst) < min(error(index), 1) / 10:
                return index
            index = worst


def worst_usable_db(bits: int) -> float:
    """The NMSE against the model beyond which a word length is refused."""
    return -min(2.5 * bits, 40)
