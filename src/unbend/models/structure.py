"""What every model family provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, fields
from itertools import takewhile
from typing import ClassVar, Literal, NamedTuple, Self, TypeVar

from unbend.errors import UnbendError
from unbend.errors import whole_number as size
from unbend.graph.expression import ZERO, Complex, Real, coefficient, sources
from unbend.graph.ports import Port, Ports

MAX_LAG = 1024
MAX_TAPS = 256
MAX_PARAMETERS = 20_000

Taps = int | Sequence[int]
"""A count of lags 0, 1, ..., or the lags themselves, negative for look-ahead."""


Sized = TypeVar("Sized", bound="Structure")


class Start(NamedTuple):
    """Training draws a coefficient's first value from a normal distribution."""

    mean: float
    spread: float


class Weights:
    """Hands a structure its coefficients by name, and notes how each one starts.

    Args:
        is_complex: On real signals, complex coefficients lose their imaginary part.
        kept: If given, every other coefficient is zero and costs nothing.
    """

    def __init__(self, is_complex: bool, kept: Collection[str] | None = None) -> None:
        self.is_complex, self._kept = is_complex, kept
        self.starts: dict[str, Start] = {}
        self._prefix, self._before = "", 0

    def under(self, prefix: str) -> "Weights":
        """The weights of one port, whose names begin with `prefix`."""
        part = copy(self)
        part._prefix, part._before = prefix, len(self.starts)
        return part

    def real(self, name: str, start: float = 0.0, spread: float = 0.0) -> Real:
        name = self._prefix + name
        self.starts[name] = Start(start, spread)
        if len(self.starts) - self._before > MAX_PARAMETERS:
            raise UnbendError(
                f"This structure has more than {MAX_PARAMETERS:,} parameters. Make it smaller."
            )
        return coefficient(name) if self._kept is None or name in self._kept else ZERO

    def complex(self, name: str, start: float = 0.0, spread: float = 0.0) -> Complex:
        if not self.is_complex:
            return Complex(self.real(name, start, spread))
        return Complex(self.real(f"{name}.re", start, spread), self.real(f"{name}.im", 0, spread))


@dataclass(frozen=True)
class SearchSpace:
    """What a search knows when it asks a family for candidates.

    Args:
        budget: The most real coefficients allowed.
        best_lags: For a count, that many lags, the most useful ones that the capture shows.
        window: Every lag that is worth trying.
        ahead: The most samples of look-ahead, and of memory, that are allowed.
        phase_sensitive: Whether the output may depend on the input's absolute phase or polarity.
    """

    budget: int
    is_complex: bool
    best_lags: Callable[[int], tuple[int, ...]]
    window: range
    ahead: int
    phase_sensitive: bool

    @property
    def conjugates(self) -> bool:
        """Whether terms in the input's conjugate may be used."""
        return self.phase_sensitive and self.is_complex

    def within(self, first: int, last: int) -> list[int]:
        """The lags from `first` to `last` that may be used."""
        return [lag for lag in self.window if first <= lag <= last]

    def largest(self, growing: Iterable[Sized]) -> list[Sized]:
        """Of structures in rising size, the last one within the budget, or none."""

        def fits(structure: Sized) -> bool:
            weights = Weights(self.is_complex)
            structure.connect(sources(structure.ports(self.is_complex)[0]), weights)
            return len(weights.starts) <= self.budget

        return list(takewhile(fits, growing))[-1:]


FAMILIES: dict[str, type["Structure"]] = {}


@dataclass(frozen=True)
class Structure(ABC):
    """A model without its values. A subclass that names a `family` is registered under it."""

    family: ClassVar[str]
    automatic: ClassVar[Literal["always", "past a turnover", "never"]] = "never"
    """When "auto" tries this family. An equalizer may have to undo a curve that turns over."""

    def __init_subclass__(cls) -> None:
        if "family" in vars(cls):
            FAMILIES[cls.family] = cls

    def ports(self, is_complex: bool) -> tuple[Ports, Ports]:
        """The inputs and the outputs, in a model of complex or of real signals."""
        return (Port("x", is_complex),), (Port("y", is_complex),)

    def connect(self, inputs: Sequence[Complex], w: Weights) -> Sequence[Complex]:
        """The equation of each output. Inputs and wanted outputs have magnitudes of at most 1."""
        return [self.build(x, w) for x in inputs]

    def build(self, x: Complex, w: Weights) -> Complex:
        """The equation of a family in which an output follows from one input."""
        raise NotImplementedError

    def build_beside(self, x: Complex, sides: Mapping[str, Real], w: Weights) -> Complex:
        """`build`, in a family whose attention can also see states or other ports' envelopes."""
        return self.build(x, w)

    @classmethod
    @abstractmethod
    def candidates(cls, space: SearchSpace) -> Iterator[Self]:
        """A few structures that are worth training within the budget."""

    def widened(self, space: SearchSpace) -> Self | None:
        """A larger structure with all of this one's coefficients, if the family has one.

        A search then starts from this structure and keeps the most useful coefficients of that.
        """
        return None

    def attention(self, x: Complex, w: Weights) -> list[Real]:
        """The weight that each expert gets, in a family that has experts."""
        return []

    def attention_beside(self, x: Complex, sides: Mapping[str, Real], w: Weights) -> list[Real]:
        """`attention`, in a family that has `build_beside`."""
        return self.attention(x, w)

    def special_case(self) -> "tuple[Structure, Callable[[str], list[str]]] | None":
        """A simpler structure that this one contains, if any.

        With it comes, for each of its coefficients, the coefficients here that take its value.
        With the rest at zero, both then compute the same.
        """
        return None

    def _set(self, **values: object) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __str__(self) -> str:
        sizes = (f"{f.name}={_brief(getattr(self, f.name))}" for f in fields(self))
        return f"{type(self).__name__}({', '.join(sizes)})"


def _brief(value: object) -> str:
    if isinstance(value, tuple) and len(value) > 3 and value == (*range(value[0], value[-1] + 1),):
        return f"range({value[0]}, {value[-1] + 1})"
    return repr(value)


def lags(taps: Taps, name: str = "taps", least: int = 1) -> tuple[int, ...]:
    """The lags that `taps` stands for, in rising order."""
    if not isinstance(taps, Collection):
        return tuple(range(size(taps, name, MAX_TAPS, least)))
    size(len(taps), f"The number of {name}", MAX_TAPS, least)
    chosen = sorted(size(lag, f"A lag in {name}", MAX_LAG, -MAX_LAG) for lag in taps)
    if len(set(chosen)) < len(chosen):
        raise UnbendError(f"{name} names a lag twice: {chosen}. Give each once.")
    return tuple(chosen)


def layers(hidden: int | Sequence[int]) -> tuple[int, ...]:
    """The widths of the hidden layers."""
    widths = hidden if isinstance(hidden, Collection) else (hidden,)
    size(len(widths), "The number of hidden layers", 8)
    return tuple(size(width, "A hidden layer's width", 256) for width in widths)
