"""Attention over learned filters."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from unbend.graph.expression import Complex, Real, total
from unbend.models.layers import tanh_layers
from unbend.models.structure import SearchSpace, Structure, Taps, Weights, lags, layers, size

_OPTIONAL_TAPS = ("envelope_taps", "linear_taps", "output_taps", "conjugate_taps", "direct_taps")
_DIRECT_FROM = 500
"""Above this budget, more filters gain less than neurons that see I and Q themselves."""


@dataclass(frozen=True)
class FilterAttention(Structure):
    """A few learned FIR filters are the experts, and a small network sets the gain of each.

        z[0] = x,  z[r] = sum over l of  f[r,l] x[n-l]
        h = tanh layers of  |z[r]|, Re and Im of z[r] conj(x), |x[n-l]|, and perhaps I and Q
        p = sum over r of  (sum over j of  g[r,j] h[j]) z[r]
        y[n] = p[n] + sum of a[l] p[n-l] + sum of b[l] x[n-l] + sum of c[l] conj(x[n-l])
             + sum over j of  d[j] tanh(a weighted sum of I[n-l], Q[n-l] and |x[n-l]|)

    Args:
        taps: The lags of the filters.
        filters: The number of filters r, besides x itself.
        hidden: The width of each tanh layer.
        envelope_taps: The lags of the envelopes |x[n-l]| that the network also sees.
        linear_taps: The lags of b, besides `taps`.
        output_taps: The lags of a.
        conjugate_taps: The lags of c.
        quadrature: Whether the network sees I and Q, and adds to y directly. Without this, c and
            d, turning the input's phase turns the output's by as much.
        direct: The number of neurons j in the last sum.
        direct_taps: Their lags.
    """

    family = "filters"
    automatic = "always"
    taps: Taps = 7
    filters: int = 2
    hidden: Sequence[int] = (4,)
    envelope_taps: Taps = 0
    linear_taps: Taps = 0
    output_taps: Taps = 0
    conjugate_taps: Taps = 0
    quadrature: bool = False
    direct: int = 0
    direct_taps: Taps = 0

    def __post_init__(self) -> None:
        self._set(
            taps=lags(self.taps),
            filters=size(self.filters, "filters", 32),
            hidden=layers(self.hidden),
            direct=size(self.direct, "direct", 256, least=0),
            **{name: lags(getattr(self, name), name, least=0) for name in _OPTIONAL_TAPS},
        )

    def build(self, x: Complex, w: Weights) -> Complex:
        return self.build_beside(x, {}, w)

    def build_beside(self, x: Complex, sides: Mapping[str, Real], w: Weights) -> Complex:
        z = [x, *(self._filter(x, w, r) for r in range(1, self.filters + 1))]
        # Neurons that add to y directly would go on sending after x has fallen silent.
        features = {**self._features(x, z, w), **({} if self.quadrature else sides)}
        h = tanh_layers(features, self.hidden, w)
        p = total(
            total(w.complex(f"g[{r}] <- {name}") * neuron for name, neuron in h.items()) * z[r]
            for r in range(len(z))
        )
        output_taps = list(filter(None, lags(self.output_taps, least=0)))
        p = p.delay(0) if output_taps else p
        linear_taps = sorted({*lags(self.taps), *lags(self.linear_taps, least=0)})
        y = p + _fir(p, w, "p", output_taps) + _fir(x, w, "x", linear_taps)
        y += _fir(x.conjugate, w, "x*", lags(self.conjugate_taps, least=0))
        if self.quadrature:
            y += total(w.complex(f"y <- {name}") * neuron for name, neuron in h.items())
        return y + self._direct(x, w)

    def _direct(self, x: Complex, w: Weights) -> Complex:
        taps = lags(self.direct_taps, least=0)
        if not (self.direct and taps):
            return Complex()
        parts = {"I": x.re, "Q": x.im, "|x|": x.envelope} if w.is_complex else {"x": x.re}
        inputs = {f"{name}[{lag}]": part.delay(lag) for name, part in parts.items() for lag in taps}
        neurons = tanh_layers(inputs, (self.direct,), w, "d")
        return total(w.complex(f"y <- {name}") * neuron for name, neuron in neurons.items())

    def _filter(self, x: Complex, w: Weights, r: int) -> Complex:
        # Each filter starts near a different delay, and small, so that no seed is trapped there.
        taps = sorted(lags(self.taps), key=abs)
        main, spread = taps[r % len(taps)], 0.1 / math.sqrt(len(taps))
        return total(
            w.complex(f"z[{r}] <- x[{lag}]", 0.15 * (lag == main), spread) * x.delay(lag)
            for lag in lags(self.taps)
        ).delay(0)

    def _features(self, x: Complex, z: list[Complex], w: Weights) -> dict[str, Real]:
        features = {f"|z[{r}]|": filtered.envelope for r, filtered in enumerate(z)}
        for r in range(1, len(z)):
            turned = (z[r] * x.conjugate).delay(0)
            features |= {f"Re z[{r}]x*": turned.re, f"Im z[{r}]x*": turned.im}
        for lag in filter(None, lags(self.envelope_taps, least=0)):
            features[f"|x[{lag}]|"] = x.envelope.delay(lag)
        if self.quadrature:
            features |= {"I": x.re, "Q": x.im}
        if not w.is_complex:
            features = {name: f for name, f in features.items() if not name.startswith(("Im", "Q"))}
        return features

    @classmethod
    def candidates(cls, space: SearchSpace) -> Iterator[Self]:
        if space.budget >= 16:
            direct = space.phase_sensitive * max(space.budget - _DIRECT_FROM, 0) // 32
            budget = min(space.budget, 1.4 * _DIRECT_FROM) if direct else space.budget
            filters = max(round(math.log2(budget / 16)), 1)
            width = round(math.sqrt(budget) / 2.3)
            taps = space.best_lags(7)
            output_taps = _beside(taps, _filter_taps(space), space.window)
            yield cls(
                taps,
                filters,
                (width,),
                output_taps=output_taps,
                quadrature=not space.is_complex,
                direct=direct,
                direct_taps=taps,
            )

    def widened(self, space: SearchSpace) -> Self:
        taps = _filter_taps(space)
        output_taps = _beside({*space.within(-4, 16), *space.best_lags(7)}, taps, space.window)
        return replace(
            self,
            taps=taps,
            envelope_taps=taps,
            linear_taps=space.window,
            output_taps=output_taps,
            conjugate_taps=space.within(-20, 20) if space.conjugates else 0,
            quadrature=space.phase_sensitive,
            direct_taps=sorted({*space.within(-3, 12), *space.best_lags(7)}),
        )


def _fir(signal: Complex, w: Weights, name: str, taps: Sequence[int]) -> Complex:
    return total(w.complex(f"{name}[{lag}]") * signal.delay(lag) for lag in taps)


def _filter_taps(space: SearchSpace) -> list[int]:
    return sorted({*space.within(-6, 20), *space.best_lags(7)})


def _beside(output_taps: Collection[int], taps: list[int], window: range) -> list[int]:
    """The output taps that, added to any of the filters' `taps`, stay within the window."""
    return [lag for lag in output_taps if taps[0] + lag in window and taps[-1] + lag in window]
