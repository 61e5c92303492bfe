"""What a model sees besides its own input: states, the other bands, or neighbouring antennas.

Any family serves for a port's own signal. The terms here are added to it, and are linear in their
coefficients, so a search keeps only those that matter.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

from unbend.errors import UnbendError, whole_number
from unbend.graph.expression import Complex, Real, constant, powers, total
from unbend.graph.ports import Port, Ports, State
from unbend.graph.states import SLOWEST
from unbend.models.structure import Structure, Weights
from unbend.options import PortKind

MOST_PORTS: dict[PortKind, int] = {"bands": 3, "array": 256}
MOST_NEIGHBOURS, MOST_STATES = 8, 8
QUIETEST_PORT = 1e-3

Terms = Iterator[tuple[str, Complex]]


@dataclass(frozen=True)
class Wiring:
    """The plain case is one port with no states.

    Args:
        states: Of the ports' mean power.
        kind: What several ports are.
        neighbours: For each output, the other inputs that it sees, counted from 0.
        levels: Each port's limits, as a part of the model's.
    """

    states: tuple[State, ...] = ()
    kind: PortKind | None = None
    neighbours: tuple[tuple[int, ...], ...] = ((),)
    levels: tuple[float, ...] = (1.0,)

    def __post_init__(self) -> None:
        whole_number(len(self.states), "The number of states", MOST_STATES, 0)
        for attack, release in self.states:
            whole_number(attack, "A state's attack", whole_number(release, "A release", SLOWEST), 0)
        count = whole_number(self.count, "The ports", MOST_PORTS[self.kind] if self.kind else 1)
        for port, others in enumerate(self.neighbours):
            whole_number(len(others), "A port's neighbours", MOST_NEIGHBOURS, 0)
            if len(set(others) & set(range(count)) - {port}) < len(others):
                raise UnbendError(f"The neighbours of port {port + 1} must be other ports.")
        if len(self.levels) != count or not all(QUIETEST_PORT <= v <= 1 for v in self.levels):
            raise UnbendError(f"Each port needs a level from {QUIETEST_PORT} to 1.")

    @property
    def count(self) -> int:
        return len(self.neighbours)

    def ports(self, structure: Structure, is_complex: bool) -> tuple[Ports, Ports]:
        if self.kind:
            numbers = range(1, self.count + 1)
            inputs, outputs = (tuple(Port(f"{s}{n}", is_complex) for n in numbers) for s in "xy")
        else:
            inputs, outputs = structure.ports(is_complex)
        return (*inputs, *_state_ports(self.states)), outputs

    def connect(
        self, structure: Structure, inputs: Sequence[Complex], w: Weights
    ) -> Sequence[Complex]:
        if self.kind:
            pairs = zip(inputs[: self.count], self.levels, strict=True)
            # At a level of 1, the model's own limiters are the port's.
            own = [_limited(x * constant(1 / level)) if level < 1 else x for x, level in pairs]
            outputs = []
            for port, (others, level) in enumerate(zip(self.neighbours, self.levels, strict=True)):
                seen = [*(own[n] for n in (port, *others)), *inputs[self.count :]]
                (y,) = self.branch(port).connect(structure, seen, w.under(prefix(port)))
                outputs.append(_limited(y) * constant(level) if level < 1 else y)
            return outputs
        if not self.states:
            return structure.connect(inputs, w)
        x, sides = inputs[0], self.sides(inputs)
        return [structure.build_beside(x, sides, w) + _weighted(_state_terms(x, sides), w)]

    def sides(self, inputs: Sequence[Complex]) -> dict[str, Real]:
        return _levels(self.states, inputs[1:])

    def branch(self, port: int) -> "Branch":
        assert self.kind
        return Branch(self.kind, self.neighbours[port], self.states)


PLAIN = Wiring()


@dataclass(frozen=True)
class Branch:
    """One of several outputs, which is learned by itself. Its own input comes first.

    An antenna's own input is first mixed with its neighbours', which cancels the crosstalk behind
    the amplifiers. `mixes` is False once that has been done to the samples.
    """

    kind: PortKind
    others: tuple[int, ...]
    states: tuple[State, ...] = ()
    mixes: bool = True

    def ports(self, structure: Structure, is_complex: bool) -> tuple[Ports, Ports]:
        given = (Port(name, is_complex) for name in ("x", *self._names))
        return (*given, *_state_ports(self.states)), (Port("y", is_complex),)

    def connect(
        self, structure: Structure, inputs: Sequence[Complex], w: Weights
    ) -> Sequence[Complex]:
        x, others = inputs[0], dict(zip(self._names, inputs[1:], strict=False))
        states = _levels(self.states, inputs[1 + len(others) :])
        if self.kind == "array" and self.mixes and others:
            x = _limited(x + total(w.complex(f"mix {name}") * z for name, z in others.items()))
        sides = {f"|{name}|": z.envelope for name, z in others.items()}
        terms = (_band_terms if self.kind == "bands" else _array_terms)(x, others)
        terms = chain(terms, _state_terms(x, states))
        return [structure.build_beside(x, sides | states, w) + _weighted(terms, w)]

    @property
    def _names(self) -> list[str]:
        return [f"x{other + 1}" for other in self.others]


def prefix(port: int) -> str:
    """What the names of a port's coefficients begin with."""
    return f"y{port + 1}: "


def _state_ports(states: Sequence[State]) -> Ports:
    return tuple(Port(str(state), False, state) for state in states)


def _levels(states: Sequence[State], inputs: Sequence[Complex]) -> dict[str, Real]:
    """The states by name. Trapped charge follows the peak voltage, and heat the power."""
    pairs = zip(states, inputs, strict=True)
    return {str(state): s.re.apply("sqrt") if state.holds_peaks else s.re for state, s in pairs}


def _limited(x: Complex) -> Complex:
    v = x.delay(0)
    return (v * v.limiting).delay(0)


def _weighted(terms: Terms, w: Weights) -> Complex:
    return total(w.complex(name) * term for name, term in terms)


def _at_lags(name: str, term: Complex, lags: Sequence[int]) -> Terms:
    return ((f"({name})[{lag}]", term.delay(lag)) for lag in lags)


def _state_terms(x: Complex, states: Mapping[str, Real]) -> Terms:
    """A state moves the gain and the compression, ahead of the output's matching network."""
    envelope = powers(x.envelope, 4)
    for name, s in states.items():
        for k, shape in enumerate(envelope):
            yield from _at_lags(f"x {name} |x|^{k}", x * (s * shape), (0,) if k else (0, 1))


def _band_terms(x: Complex, others: Mapping[str, Complex]) -> Terms:
    """x |x|^k |z|^j for each other band z. Their phases make products between the bands only."""
    own = powers(x.envelope, 7)
    for name, z in others.items():
        for j, theirs in enumerate(powers(z.envelope, 7)[1:], 1):
            for k in range(8 - j):
                lags = range(-1, 3) if j + k <= 4 else (0,)
                yield from _at_lags(f"x |x|^{k} |{name}|^{j}", x * (own[k] * theirs), lags)
        # Each band has its own matching, and its own delay in the recordings.
        for lag in (-2, -1, 1, 2):
            late = z.power.delay(lag)
            for text, shape in {"": None, " |x|^2": x.power, f" |{name}|^2": z.power}.items():
                gain = late * shape if shape else late
                yield from _at_lags(f"x |{name}[{lag}]|^2{text}", x * gain, (0,))
            yield from _at_lags(f"x[{lag}] |{name}|^2", x.delay(lag) * z.power, (0,))
    for (first, a), (second, b) in combinations(others.items(), 2):
        for i, j, k in ((1, 1, 0), (1, 1, 2), (2, 1, 0), (1, 2, 0), (1, 1, 1)):
            gain = powers(a.power, 3)[i] * powers(b.power, 3)[j] * own[k]
            yield from _at_lags(f"x |x|^{k} |{first}|^{2 * i} |{second}|^{2 * j}", x * gain, (0,))


def _array_terms(x: Complex, others: Mapping[str, Complex]) -> Terms:
    """A neighbour's signal z: as it is, as its own drive bends it, and as x's amplifier does."""
    own, square = powers(x.envelope, 5), (x * x).delay(0)
    for name, z in others.items():
        yield from _at_lags(name, z, range(-2, 5))
        turned = (square * z.conjugate).delay(0)
        for k, theirs in enumerate(powers(z.envelope, 5)[1:], 1):
            lags = (-1, 0, 1) if k == 2 else (0,)
            yield from _at_lags(f"{name} |{name}|^{k}", z * theirs, lags)
            yield from _at_lags(f"{name} |x|^{k}", z * own[k], lags)
            yield from _at_lags(f"x^2 {name}* |x|^{k - 1}", turned * own[k - 1], lags)
        yield from _at_lags(f"x |{name}|^2", x * z.power, (0,))
