"""Fitting an amplifier to captures, and how far the result can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import fft

from unbend.captures import Finding
from unbend.graph.cores import on_all_cores
from unbend.learning.amplifier.coverage import SKIRT, Coverage
from unbend.learning.amplifier.layout import Layout
from unbend.learning.amplifier.model import Amplifier
from unbend.learning.amplifier.observation import Observation
from unbend.learning.amplifier.path import Band, Filter, Path, curve_size
from unbend.learning.amplifier.posterior import Posterior
from unbend.learning.amplifier.stretches import FREQUENCY, SIZE, Stretches
from unbend.learning.records import BLOCK, Record
from unbend.measure.blocks import peak
from unbend.measure.loops import filtered, passed
from unbend.measure.matching import best_gain
from unbend.measure.tones import is_few_tones
from unbend.models.model import Model
from unbend.signals import Samples

_FEW, _MANY = 6 * BLOCK, 24 * BLOCK
"""The samples on which the estimate is found, and those on which it is then refined."""
_FIRST_STEPS, _LAST_STEPS = 8, 3
_SETTLED = 0.02
"""A gain in log likelihood of so much for each sample is about 0.1 dB."""
_DRAWS, DRAW_SCALE = 4, 0.1
"""Posterior samples are scaled towards the estimate, where the output is linear in the weights."""
_OUTPUT_LAGS = np.r_[-24:0, 1:49]
_SKIRT_BINS, _MOST_SKIRTS = 64, 12
_SIGMAS, _NEGLIGIBLE = 5.0, 1e-3
"""A modulator's impairment counts if it is so far above its standard error, and above -60 dB."""
_CIRCULAR = 0.2
"""The most of a signal's power that may be a carrier, or correlate with its own image."""

Faults = Literal["receiver", "transmitter", "either"]


@dataclass(frozen=True, eq=False)
class AmplifierEstimate:
    """An amplifier, with what is not known of it.

    Args:
        draws: Posterior samples, scaled by `DRAW_SCALE`.
        misfit: For each port and `FREQUENCY`, the density of the output that the model misses.
        hidden: Likewise, what it could miss unnoticed where skirts were played that no file holds.
        modulator_bounds: For each port, the image and the leakage that could go unnoticed.
        covered: The drives whose output each capture tells.
    """

    amplifier: Amplifier
    draws: Sequence[Amplifier]
    misfit: Samples
    hidden: Samples
    modulator_bounds: Samples
    findings: Sequence[Finding] = ()
    covered: Sequence[Coverage] = ()

    @property
    def has_few_lines(self) -> bool:
        return self.amplifier.paths[0].band.has_few_lines

    @property
    def has_transmitter_faults(self) -> bool:
        """Whether aligning has taken an image or a carrier for the receiver's that is not."""
        both = {"modulator", "receiver offset"}
        return any(both <= path.weights.keys() for path in self.amplifier.paths)

    def findings_for(self, model: Model) -> list[Finding]:
        """With those on the states that a predistorter has of the amplifier."""
        return [*self.findings, *self.amplifier.layout.memory.findings(model)]

    def missed(self, recorded: Samples, modelled: Samples) -> Samples:
        """What a recording shows the model to miss, where its receiver can be believed."""
        layout = self.amplifier.layout
        rows, outputs = (layout.inward(s, layout.gain) for s in (recorded - modelled, modelled))
        for row, y, path in zip(rows, outputs, self.amplifier.paths, strict=True):
            if self.has_transmitter_faults:
                row -= row.mean() + best_gain(row, y.conj()) * y.conj()
            if path.observed:
                row[:] = filtered(row, passed(path.observed, len(row)))
        return layout.outward(rows, modelled, layout.gain)


def identify(
    captures: Sequence[Record],
    layout: Layout,
    observed: Sequence[tuple[float, float] | None] = (None,),
    faults: Faults = "receiver",
    has_skirts: bool = False,
    like: Amplifier | None = None,
    in_band: Samples | None = None,
    is_probed: bool = False,
) -> AmplifierEstimate:
    """From a record of each capture's drives and outputs, in the layout's own units.

    The first capture sets the band, the gain, the phase and the delay.

    Args:
        observed: For each port, the band that its receiver passes, if that is too narrow.
        faults: Whose image and DC offset the recordings show.
        has_skirts: Whether the drives may lack skirts that were played.
        like: An estimate from fewer captures, to start from.
        in_band: The first drive's in-band part, if it has another.
        is_probed: Whether any capture is of a probe.
    """
    first = captures[0] if in_band is None else replace(captures[0], source=in_band)
    captures = [replace(one, source=layout.memory.with_levels(one.source)) for one in captures]
    few, many = (Stretches.of(captures, most) for most in (_FEW, _MANY))
    wanted = Stretches.of([first], 16 * BLOCK)
    has_few_lines, is_complex = is_few_tones(first.source[0]), np.iscomplexobj(first.source)

    def fitted(port: int) -> tuple[Posterior, Samples, Samples]:
        # An image and an offset show only against a signal that takes every phase alike.
        x, path = (
            wanted.source[port],
            _linear(wanted, port, observed[port], has_few_lines, is_probed),
        )
        coherent = max(abs(x.mean()) ** 2, abs(np.mean(x * x)) * is_complex) / np.mean(abs(x) ** 2)
        can_tell = coherent < _CIRCULAR and not (layout.radio or has_few_lines)
        if is_complex and (faults == "transmitter" or (faults == "either" and can_tell)):
            path = replace(path, weights={**path.weights, "modulator": np.zeros(2, complex)})
        skirts = _skirts(many, port) if has_skirts else np.zeros((0, SIZE))
        some, every = (
            Observation.of(blocks, layout, port, skirts, faults != "transmitter" and can_tell)
            for blocks in (few, many)
        )
        posterior = Posterior(like.paths[port] if like else path, some)
        if like is None:
            # From a linear start the first steps are damped hard, and gain little.
            _settle(posterior, some, every, 2 * _SETTLED, _FIRST_STEPS, fewest=3)
        _settle(posterior, every, None, 1.5 * _SETTLED, _LAST_STEPS)
        bounds = np.maximum(_SIGMAS * posterior.deviations.get("modulator", np.inf), _NEGLIGIBLE)
        sizes = abs(posterior.path.weights.get("modulator", np.zeros(2)))
        if faults == "either" and np.all(sizes < bounds):
            posterior.drop("modulator")
            _settle(posterior, every, None, _SETTLED, int(sizes.max() > _NEGLIGIBLE))
        residual = filtered(every.residual(posterior.path), posterior.seen)
        # The file lacks skirts that were played if its own have a gain that the band has not.
        gains = abs(posterior.path.weights.get("skirts", np.zeros(1)))
        lacks_skirts = np.any(gains > _SIGMAS * posterior.deviations.get("skirts", np.inf))
        return posterior, _misfit(every, residual, bool(lacks_skirts)), bounds * np.ones(2)

    posteriors, misfit, bounds = zip(*on_all_cores(fitted, range(len(observed))), strict=True)
    draws = zip(*(one.samples(_DRAWS, DRAW_SCALE) for one in posteriors), strict=True)
    return AmplifierEstimate(
        Amplifier(layout, [one.path for one in posteriors]),
        [Amplifier(layout, paths) for paths in draws],
        np.array(misfit)[:, 0],
        np.array(misfit)[:, 1],
        np.array(bounds),
    )


def _settle(
    posterior: Posterior,
    data: Observation,
    peaks: Observation | None,
    settled: float,
    most: int,
    fewest: int = 1,
) -> None:
    """Step until little is gained. The curve's range is set to that of the `peaks`."""
    for number in range(1, most + 1):
        if peaks:
            seen = abs(peaks.inner(posterior.path))
            top, bottom = 1.03 * peak(seen), float(seen[peaks.blocks.counted].min())
            posterior.path = replace(
                posterior.path, top=max(posterior.path.top, top), bottom=bottom
            )
        if posterior.step(data) < settled and number >= fewest:
            break


def _linear(
    data: Stretches,
    port: int,
    observed: tuple[float, float] | None,
    has_few_lines: bool,
    is_probed: bool,
) -> Path:
    """A port that only delays."""
    x, y, is_complex = data.source[port], data.target[port], np.iscomplexobj(data.source)
    swing, sent, level = _spectra(data, x)
    # The width is that of a flat band with the same spread, so that tones count by their span.
    centre = np.average(FREQUENCY, weights=swing) * is_complex
    spread = np.average((FREQUENCY - centre) ** 2, weights=swing)
    width = max((12 * spread) ** 0.5, sent.mean() / level)
    band = Band(float(centre), float(width), sent / sent.sum(), has_few_lines, is_probed)
    cross, lags = fft.ifft((fft.fft(y) * fft.fft(x).conj()).sum(0)), np.r_[-64:65]
    delay = int(lags[(abs(cross[lags]) * (1 - 1e-3 * abs(lags))).argmax()])

    def taps(main: int, lags: Samples) -> Filter:
        in_band = np.exp(-2j * np.pi * np.outer(lags, FREQUENCY)) @ sent / sent.sum()
        return Filter(main, lags, in_band if is_complex else in_band.real)

    # Beyond the first few, neighbouring taps of an oversampled signal cannot be told apart.
    stride = int(np.clip(1 / (3 * band.width), 1, 4))
    # A steep filter rings before its main tap too, which only a probe can show.
    early = np.r_[-4 - 10 * stride : -4 : stride] if is_probed else np.r_[-4 - stride : -4]
    ahead = taps(0, np.r_[early, -4:0, 1:7, 6 + stride : 32 : stride])
    gain = np.sign(cross[delay] if is_complex else cross[delay].real)
    sizes = {
        "match": 3,
        "input": len(ahead.lags),
        "curve": curve_size(is_complex),
        "output": len(_OUTPUT_LAGS),
    }
    weights = {
        name: np.zeros(size, complex if is_complex else float) for name, size in sizes.items()
    }
    weights["curve"][0] = gain
    return Path(band, ahead, taps(delay, _OUTPUT_LAGS), weights, 1.1 * peak(x), 0.0, observed)


def _spectra(data: Stretches, x: Samples) -> tuple[Samples, Samples, float]:
    """A drive's density without its carrier or bias and with it, and the level of its band."""
    # A carrier or a bias is no measure of how strong the band around it is.
    swing = data.density(x - x[data.counted].mean(), 256)
    level = np.average(swing, weights=swing)
    return swing, np.maximum(swing, np.minimum(data.density(x, 256), level)), level


def _outside(data: Stretches, x: Samples) -> Samples:
    """At each `FREQUENCY`, 0 where the drive has power, and 1 where it has skirts or nothing."""
    _, sent, level = _spectra(data, x)
    return 1 / (1 + (sent / level / SKIRT) ** 2)


def _skirts(data: Stretches, port: int) -> Samples:
    """The response outside the band, and band-passes that lift the strongest skirts to -30 dB."""
    x, is_complex = data.source[port], np.iscomplexobj(data.source)
    outside, (_, sent, level) = _outside(data, x), _spectra(data, x)
    away = abs((FREQUENCY - fft.fftfreq(_SKIRT_BINS)[:, None] + 0.5) % 1 - 0.5) * _SKIRT_BINS
    bands = np.cos(np.pi / 2 * np.minimum(away, 1)) ** 2
    if not is_complex:
        bands = (bands + bands[-np.arange(_SKIRT_BINS)])[: _SKIRT_BINS // 2 + 1]
    power = bands * outside @ (sent / level) / bands.sum(axis=1)
    # The spectrum's window leaks at -70 dB, so nothing below that is known to be there.
    weak = np.flatnonzero(power > 1e-7)
    weak = weak[np.argsort(-power[weak])][:_MOST_SKIRTS]
    lift = np.sqrt(np.maximum(1e-3 / power[weak], 1))[:, None]
    return np.vstack([outside, bands[weak] * outside * lift])


def _misfit(data: Observation, residual: Samples, lacks_skirts: bool) -> Samples:
    """The density of what grows with the envelope, and of what may hide under unknown skirts.

    Noise, spurs and the skirts themselves do not grow with it.
    """
    blocks, outside = data.blocks, _outside(data.blocks, data.x)
    power, density = abs(data.x[blocks.counted]) ** 2, np.zeros((2, SIZE))
    rise = (power - power.mean()) / (power.var() or 1) * power.mean()
    for band in (1 - outside, outside):
        left = filtered(residual, band)
        error = abs(left[blocks.counted]) ** 2 + 1e-30
        # The part of the error that is in proportion to the power, if that is clear of the
        # scatter by three standard errors, where four samples count as one.
        shares = rise * (error / error.mean() - 1)
        share, scatter = shares.mean(), shares.std() * (4 / len(shares)) ** 0.5
        if share > 3 * scatter:
            density[0] += min(share, 1) * blocks.density(left, 48)
        elif lacks_skirts:  # which are far above a receiver's noise
            density[1] += min(3 * scatter, 1) * blocks.density(left, 48)
    return density
