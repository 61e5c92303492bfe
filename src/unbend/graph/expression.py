"""The language that models are written in.

Every node of a graph computes one real value per sample, `f(sum of ± a * b)`, where `a` and
`b` are other nodes at some lag. `Real` and `Complex` build such nodes from ordinary arithmetic.
Products with `ZERO` vanish as they are built, so a pruned coefficient costs nothing, and a real
signal is a complex one whose imaginary part is `ZERO`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from typing import Literal, NamedTuple

from unbend.graph.ports import Ports

Leaf = Literal["input", "coefficient", "constant"]
Function = Literal["sum", "relu", "step", "sqrt", "reciprocal", "tanh", "exp", "limit"]
"""`step` is 1 above zero, else 0. `exp` takes arguments up to 0. `limit` is 1 / sqrt(max(s, 1))."""
KEEP_ZERO = ("sum", "relu", "step", "sqrt", "tanh")
"""The functions that give zero for zero."""


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """A function of a sum of terms, or a leaf.

    `label` is an input's lane, a coefficient's name or a constant's value.
    """

    op: Leaf | Function
    terms: tuple["Term", ...] = ()
    label: str | float = ""


class Tap(NamedTuple):
    """A node's value `lag` samples ago."""

    node: Node
    lag: int = 0


class Term(NamedTuple):
    """`sign` times the product of up to two taps."""

    sign: int
    factors: tuple[Tap, ...]


@dataclass(frozen=True, eq=False)
class Real:
    """A real signal: a sum that becomes a node once it is multiplied, delayed or bent."""

    terms: tuple[Term, ...] = ()

    @staticmethod
    def of(node: Node, lag: int = 0) -> "Real":
        return Real((Term(1, (Tap(node, lag),)),))

    @cached_property
    def factor(self) -> Term:
        """This signal as a term of at most one tap."""
        if len(self.terms) == 1 and len(self.terms[0].factors) < 2:
            return self.terms[0]
        return Term(1, (Tap(Node("sum", self.terms)),))

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __add__(self, other: "Real") -> "Real":
        return Real(self.terms + other.terms)

    def __neg__(self) -> "Real":
        return Real(tuple(Term(-sign, factors) for sign, factors in self.terms))

    def __sub__(self, other: "Real") -> "Real":
        return self + -other

    def __mul__(self, other: "Real") -> "Real":
        if not (self and other):
            return ZERO
        a, b = self.factor, other.factor
        return Real((Term(a.sign * b.sign, a.factors + b.factors),))

    def delay(self, lag: int) -> "Real":
        """The signal `lag` samples ago; a negative lag looks ahead."""
        if not self:
            return ZERO
        sign, factors = self.factor
        return Real((Term(sign, tuple(Tap(node, at + lag) for node, at in factors)),))

    def apply(self, function: Function) -> "Real":
        if not self and function in KEEP_ZERO:
            return ZERO
        return Real.of(Node(function, self.terms))


ZERO = Real()
ONE = Real((Term(1, ()),))


@dataclass(frozen=True, eq=False)
class Complex:
    """A complex signal."""

    re: Real = ZERO
    im: Real = ZERO

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.re + other.re, self.im + other.im)

    def __mul__(self, other: "Complex | Real") -> "Complex":
        if isinstance(other, Real):
            return Complex(self.re * other, self.im * other)
        return Complex(
            self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re
        )

    def delay(self, lag: int) -> "Complex":
        """The signal `lag` samples ago; a negative lag looks ahead."""
        return Complex(self.re.delay(lag), self.im.delay(lag))

    @cached_property
    def conjugate(self) -> "Complex":
        return Complex(self.re.delay(0), -self.im.delay(0))

    @cached_property
    def power(self) -> Real:
        """|z|²"""
        return (self.re * self.re + self.im * self.im).delay(0)

    @cached_property
    def envelope(self) -> Real:
        """|z|"""
        return self.power.apply("sqrt") if self.im else relu(self.re) + relu(-self.re)

    @cached_property
    def limiting(self) -> Real:
        """The factor that limits the magnitude to 1 and keeps the phase."""
        return self.power.apply("limit")


def sources(ports: Ports) -> list[Complex]:
    """The graph's input at each port."""
    inputs = (Real.of(Node("input", label=lane)) for lane in count())
    return [Complex(next(inputs), next(inputs) if port.is_complex else ZERO) for port in ports]


def coefficient(name: str) -> Real:
    """A stored value, looked up by `name` when the graph runs."""
    return Real.of(Node("coefficient", label=name))


def constant(value: float) -> Real:
    return Real.of(Node("constant", label=value))


def total(signals: Iterable[Complex]) -> Complex:
    each = list(signals)
    re, im = chain(*(s.re.terms for s in each)), chain(*(s.im.terms for s in each))
    return Complex(Real(tuple(re)), Real(tuple(im)))


def powers(base: Real, number: int) -> list[Real]:
    """1, base, base², ... by one multiplication each."""
    result = [ONE]
    while len(result) < number:
        result.append(result[-1] * base)
    return result


def relu(signal: Real) -> Real:
    return signal.apply("relu")


def tanh(signal: Real) -> Real:
    return signal.apply("tanh")


def softmax(scores: Sequence[Real]) -> list[Real]:
    """exp(s_m) / sum of exp(s), with the highest score taken off first so that none overflows."""
    if len(scores) == 1:
        return [ONE]
    highest, *others = scores = [score.delay(0) for score in scores]
    for score in others:
        highest = (highest + relu(score - highest)).delay(0)
    shares = [(score - highest).apply("exp") for score in scores]
    norm = sum(shares, ZERO).apply("reciprocal")
    return [share * norm for share in shares]


def in_order(signals: Iterable[Real]) -> list[Node]:
    """The nodes that `signals` depend on, each after those that it reads."""
    seen: dict[Node, None] = {}

    def visit(terms: tuple[Term, ...]) -> None:
        for _, factors in terms:
            for node, _ in factors:
                if node not in seen:
                    visit(node.terms)
                    seen[node] = None

    for signal in signals:
        visit(signal.terms)
    return list(seen)
