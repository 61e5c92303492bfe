"""A fitted model, in its user's units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from unbend.captures import Aligned, Receiver
from unbend.captures.blind.lock import Estimator
from unbend.captures.blind.signature import Signature, signature_of
from unbend.captures.blind.stream import BlindStream
from unbend.display import Shown
from unbend.errors import UnbendError
from unbend.files import PathLike
from unbend.graph.counting import Cost, count
from unbend.graph.expression import ZERO, Complex, Real, coefficient, sources
from unbend.graph.ports import admitted, external, stacked
from unbend.graph.program import Program, schedule
from unbend.graph.rewriting import fused, multipliers, three_multiplies
from unbend.graph.states import states_of
from unbend.graph.stream import Processor, Stream
from unbend.models.cfr import Cfr
from unbend.models.conditions import Conditions
from unbend.models.network import Network, suffix
from unbend.models.scaling import LIMITERS, SILENCERS, Scaling
from unbend.models.structure import Weights
from unbend.signals import Samples, Signal

_FREE_OF_VALUES = ("program", "_inputs", "_restless", "_unscaled_program")
"""What a model has built that serves for any values of the same coefficients."""
_TOO_LOUD_RMS, _TOO_LOUD_PEAK = 2.0, 2.5
_TIME_CONSTANTS = 15  # after which a state has fallen by 130 dB


@dataclass(frozen=True, eq=False)
class Model(Shown):
    """A network within its scaling. Call it on samples in the units of the capture's files.

    Args:
        receiver: The receiver state that an equalizer undoes first.
        cfr: The crest-factor reduction that a predistorter applies first.
        blind: What lets an equalizer bring each recording to that state, with no reference.
    """

    network: Network
    scaling: Scaling
    conditions: Conditions
    receiver: Receiver | None = None
    cfr: Cfr | None = None
    blind: Signature | None = None

    structure = property(attrgetter("network.equation.structure"))
    is_complex = property(attrgetter("network.equation.is_complex"))
    coefficients = property(attrgetter("network.coefficients"))
    wiring = property(attrgetter("network.equation.wiring"))
    peak = property(attrgetter("scaling.peak"))
    role = property(attrgetter("conditions.role"))
    gain = property(attrgetter("conditions.gain"))
    sample_rate = property(attrgetter("conditions.sample_rate"))
    channel = property(attrgetter("conditions.channel"))

    def __repr__(self) -> str:
        cost = f"{self.cost.parameters} real coefficients, {self.cost.operations} operations"
        return f"<Model: {self.structure.family} {self.role}, {cost}>"

    def __call__(
        self, x: ArrayLike | Signal | Sequence[Signal], *, periodic: bool = False
    ) -> Samples:
        """The output for `x`: as long as `x`, not delayed, in single precision.

        Beyond its ends `x` is taken as zero or, if `periodic`, as repeating.
        """
        given: Any = x
        is_listed = self.wiring.kind and isinstance(x, list | tuple)
        x = cast(ArrayLike, [*map(self._samples, given)] if is_listed else self._samples(x))
        if self.blind and isinstance(stream := self.stream(), BlindStream):
            samples = admitted(x, self.program.inputs)
            return np.concatenate(
                [*stream.whole(lambda a, b: samples[a:b], len(samples), periodic)]
            )
        samples, level = self._processor.admit(x)
        self._check_level(samples, level)
        return self._processor.run(samples, periodic)

    def limited(self, x: Samples, *, periodic: bool = False) -> Samples:
        """Like calling the model, but with no blind receiver, and limiting what it would refuse."""
        return self._processor.run(self._processor.admit(x)[0], periodic)

    def with_values(self, coefficients: Mapping[str, float]) -> "Model":
        """The same model with other coefficients."""
        other = replace(self, network=replace(self.network, coefficients=coefficients))
        if coefficients.keys() == self.coefficients.keys():
            vars(other).update({k: v for k, v in vars(self).items() if k in _FREE_OF_VALUES})
        return other

    def without_blind_receiver(self) -> "Model":
        """The equalizer alone, for a receiver that is as it was at the time of the fit."""
        return replace(self, blind=None)

    def with_blind_receiver(self, aligned: Aligned) -> "Model":
        """The equalizer behind a blind receiver, learned from the capture that it was fitted on."""
        return replace(self, blind=signature_of(aligned, self._unmirrored.limited))

    def at_gain(self, gain: float) -> "Model":
        """The same predistorter, scaled at its input to give the device another gain."""
        scaling = replace(self.scaling, input_limit=self.scaling.input_limit * self.gain / gain)
        return replace(self, scaling=scaling, conditions=replace(self.conditions, gain=gain))

    def stream(self) -> Stream | BlindStream:
        """A processor of one block after another. It limits what `model(x)` would refuse."""
        if self.blind is None:
            return Stream(self._processor)

        def admit(block: ArrayLike) -> Samples:
            samples = admitted(block, self.program.inputs)
            return samples.conj() if self.receiver and self.receiver.mirrored else samples

        estimator = Estimator(self.blind, self._unmirrored.limited, self.is_complex)
        return BlindStream(estimator, admit, self.program.memory + self.program.latency)

    def save(self, path: PathLike) -> None:
        """Write the model file, whole or not at all."""
        from unbend.models.file import save

        save(self, path)

    @cached_property
    def cost(self) -> Cost:
        """Real coefficients, and the operations per sample with scaling and limiters included."""
        return count(self.program, len(self.coefficients))

    @property
    def memory(self) -> int:
        """The samples after which an input no longer shows in the output, even through a state."""
        fading = (_TIME_CONSTANTS << state.release for state in states_of(self.program.inputs))
        return self.program.memory + max(fading, default=0)

    @cached_property
    def multipliers(self) -> int:
        """Those in a Verilog core of one sample a clock."""
        return multipliers(three_multiplies(fused(self.with_output_scale().program)))

    def with_output_scale(self) -> "Model":
        """The model as hardware holds it, which cannot spare the multipliers of its output scale.

        A retrained model may need them.
        """
        if self.scaling.output_scale != self.peak:
            return self
        below = math.nextafter(self.peak, 0)
        return replace(self, scaling=replace(self.scaling, output_scale=below))

    @cached_property
    def full_scale(self) -> float:
        return self.cfr.full_scale if self.cfr else self.scaling.full_scale(self.receiver)

    @property
    def state_limit(self) -> float:
        """The input magnitude up to which states follow the power. Behind CFR there is no more."""
        return self.scaling.full_scale(self.receiver)

    @cached_property
    def program(self) -> Program:
        """Everything from input to output. `values` gives its coefficients."""
        equation, outputs = self.network.equation, []
        tags: dict[str, list[Sequence[Real]]] = {SILENCERS: [], LIMITERS: []}
        for row, y in enumerate(self._unscaled):
            if row in self._restless:
                # Taking off the very float that silence gives leaves exactly zero.
                y, (i, q) = y.delay(0), (coefficient(f"rest {part}{suffix(row)}") for part in "IQ")
                tags[SILENCERS] += [pair for pair in ((i, y.re), (q, y.im)) if pair[1]]
                y += Complex(i, q if equation.outputs[row].is_complex else ZERO)
            outputs.append(self.scaling.outward(y, tags[LIMITERS]))
        return schedule(equation.inputs, equation.named(outputs), tags)

    def values(self, input_unit: float = 1.0, output_unit: float = 1.0) -> dict[str, float]:
        """The program's coefficients, for inputs and outputs that count in these units."""
        inward = self.cfr.values(input_unit) if self.cfr else {}
        unit = self.cfr.threshold if self.cfr else input_unit
        inward |= self.scaling.input_values(self.receiver, self.is_complex, unit)
        inward["state scale"] = (input_unit / self.scaling.input_limit) ** 2
        values = {**self.coefficients, **inward, **self.scaling.output_values(output_unit)}
        if self._restless:
            unscaled = Processor(self._unscaled_program, values, self.state_limit)
            silence = stacked(np.zeros((len(external(self.network.equation.inputs)), 1)))
            for row, resting in enumerate(unscaled.run(silence).ravel().tolist()):
                values[f"rest I{suffix(row)}"] = -resting.real
                values[f"rest Q{suffix(row)}"] = -resting.imag
        return values

    def attention(self, x: Samples) -> list[Samples]:
        """The weight of each expert at each sample of `x`. Empty without experts, or ports."""
        if self.wiring.kind:
            return []
        sides = self.wiring.sides(self._inputs)
        weights = self.structure.attention_beside(self._inputs[0], sides, self._weights)
        programs = (schedule(self.network.equation.inputs, {"weight": w}) for w in weights)
        return [Processor(program, self.values(), self.state_limit).run(x) for program in programs]

    def typical_input(self, length: int, seed: int = 0) -> Samples:
        """Gaussian noise with the spectrum and level of the input that was learned."""
        ports = enumerate(external(self.network.equation.inputs))
        x = stacked([self.conditions.noise(length, p.is_complex, seed + n) for n, p in ports])
        return x * np.array(self.wiring.levels)[:, None] if self.wiring.kind else x

    def _samples(self, x: Any) -> Any:
        """Those of a `Signal` at the model's rate, or else `x` itself."""
        if not isinstance(x, Signal):
            return x
        self.conditions.check_rate(x.sample_rate)
        return x.samples

    def _check_level(self, samples: Samples, level: float) -> None:
        learned = self.conditions.input_rms
        if level > _TOO_LOUD_RMS * learned and (
            np.abs(samples).max() > _TOO_LOUD_PEAK * self.full_scale
        ):
            raise UnbendError(
                f"The signal's level is {20 * math.log10(level / learned):.0f} dB above the "
                f"level that the model learned (RMS {level:.4g} against {learned:.4g}). "
                "Scale it to the units of the capture."
            )

    @cached_property
    def _unmirrored(self) -> "Model":
        return replace(self, receiver=replace(self.receiver or Receiver(), mirrored=False))

    @property
    def _weights(self) -> Weights:
        return Weights(self.is_complex, self.coefficients)

    @cached_property
    def _inputs(self) -> list[Complex]:
        ports, count = (
            sources(self.network.equation.inputs),
            len(external(self.network.equation.inputs)),
        )
        reduced = map(self.cfr.build, ports[:count]) if self.cfr else ports[:count]
        states = [(state * coefficient("state scale")).delay(0) for state in ports[count:]]
        return [*(self.scaling.inward(x, self.receiver) for x in reduced), *states]

    @cached_property
    def _unscaled(self) -> Sequence[Complex]:
        return self.network.equation.connect(self._inputs, self._weights)

    @cached_property
    def _restless(self) -> list[int]:
        """The outputs that should be silent for silence, and by themselves are not."""
        rests = self.network.equation.rest(self.coefficients)
        return [row for row, rest in enumerate(rests) if rest.re or rest.im]

    @cached_property
    def _unscaled_program(self) -> Program:
        return schedule(self.network.equation.inputs, self.network.equation.named(self._unscaled))

    @cached_property
    def _processor(self) -> Processor:
        return Processor(self.program, self.values(), self.state_limit)
