"""A graph's derivatives by its coefficients, as another graph."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import chain

from unbend.graph.expression import ONE, ZERO, Node, Real, Tap, Term, constant, in_order

# f'(s), from the argument s and the value y = f(s).
_DERIVATIVES: dict[str, Callable[[Real, Real], Real]] = {
    "sum": lambda s, y: ONE,
    "relu": lambda s, y: y.apply("step"),
    "step": lambda s, y: ZERO,
    # The envelope has no derivative at zero; the small constant keeps its stand-in finite.
    "sqrt": lambda s, y: (y + y + constant(1e-9)).apply("reciprocal"),
    "reciprocal": lambda s, y: -(y * y),
    "tanh": lambda s, y: ONE - y * y,
    "exp": lambda s, y: y,
    "limit": lambda s, y: constant(-0.5) * y * y * y * (s - ONE).apply("step"),
}


def _dependent(signals: Sequence[Real], names: Collection[str]) -> dict[Node, None]:
    """The nodes that the named coefficients reach, in order."""
    reached: dict[Node, None] = {}
    for node in in_order(signals):
        named = node.op == "coefficient" and node.label in names
        if named or any(tap.node in reached for term in node.terms for tap in term.factors):
            reached[node] = None
    return reached


def derivatives(signal: Real, names: Sequence[str], summed: bool = False) -> list[Real]:
    """d signal[n] / d coefficient for each name: the chain rule, from the output backwards.

    If only their sums over all time matter (`summed`), each term may be shifted in time. All lags
    of a node then share one sensitivity, as in back-propagation through time.
    """
    dependent = _dependent([signal], set(names))
    # A node that is read at several lags has a sensitivity at each of them.
    sensitivity: dict[Node, dict[int, list[Term]]] = defaultdict(lambda: defaultdict(list))

    @cache
    def moved(taps: tuple[Tap, ...], lag: int) -> tuple[Tap, ...]:
        return tuple(Tap(n, 0 if n.op == "coefficient" else at + lag) for n, at in taps)

    def spread(terms: tuple[Term, ...], outer: Real, now: int) -> None:
        if not outer:
            return
        own_sign, taps = outer.factor
        for sign, factors in terms:
            for index, (node, lag) in enumerate(factors):
                if node in dependent:
                    both = taps + moved(factors[:index] + factors[index + 1 :], now)
                    both, at = (moved(both, -lag), 0) if summed else (both, now + lag)
                    sensitivity[node][at].append(Term(sign * own_sign, both))

    spread(signal.terms, ONE, 0)
    result = dict.fromkeys(names, ZERO)
    for node in reversed(dependent):
        if node.op == "coefficient":
            result[str(node.label)] += Real(tuple(chain(*sensitivity[node].values())))
            continue
        derivative = _DERIVATIVES[node.op](Real(node.terms), Real.of(node))
        for lag, outer in sensitivity[node].items():
            spread(node.terms, Real(tuple(outer)) * derivative.delay(lag), lag)
    return list(result.values())


def is_linear(signals: Sequence[Real], names: Collection[str]) -> bool:
    """Whether `signals` are linear in the named coefficients, all taken together."""
    dependent = _dependent(signals, set(names))
    terms = [term for node in dependent for term in node.terms]
    terms += [term for signal in signals for term in signal.terms]
    return all(node.op in ("sum", "coefficient") for node in dependent) and all(
        sum(tap.node in dependent for tap in term.factors) < 2 for term in terms
    )
