"""A radio with any mix of the features that learning has to combine."""

from dataclasses import dataclass

import numpy as np
from yardstick_cases import filtered, gaussian

import unbend
from unbend import plants, waveforms
from unbend.measure.blocks import rms
from unbend.measure.matching import in_step, matched
from unbend.plants.slow_effects import trapped

FEATURES = ("spec", "several", "states", "narrow", "ports", "passband", "iq")
RATE, BANDWIDTH = 100e6, 20e6
STEP, CARRIER = 6, 15 / 16 * RATE
"""A passband signal has so many times the envelope's rate, and no low harmonic near its carrier."""
SPEC = unbend.Spec(aclr_db=-42, evm_percent=5)


@dataclass(frozen=True)
class Radio:
    """Its signals have a row for each port, or are plain arrays if there is one.

    Besides the `FEATURES`, "array" makes the ports antennas in place of bands, "real" gives real
    baseband samples, and "circuit" makes the amplifier a Doherty circuit.
    """

    features: tuple[str, ...]
    seed: int = 0
    length: int = 8192

    def __str__(self):
        return f"{self.seed:4} {', '.join(self.features):54}"

    def __contains__(self, feature):
        return feature in self.features

    rate = property(lambda self: RATE * (STEP if "passband" in self else 1))
    offset = property(lambda self: np.fft.fftfreq(self.length, BANDWIDTH / RATE))

    @property
    def options(self):
        """The keywords of `fit` and `linearize`."""
        centre = CARRIER * ("passband" in self)
        return {
            "channel": unbend.Channel(BANDWIDTH, centre=centre),
            "spec": SPEC if "spec" in self else None,
            "ports": ("array" if "array" in self else "bands") if "ports" in self else None,
        }

    def signal(self, number):
        """Number 0 is learned from, and has a peak of 1. Others have its power, if they may."""
        seeds = [100 * self.seed + 10 * number + port for port in range(1 + ("ports" in self))]
        x = [waveforms.ofdm(self.length, RATE, BANDWIDTH, seed=seed).samples for seed in seeds]
        if "states" in self:
            slots = np.roll([0, -12, -3, -20, 0, -6, -20, 0], 3 * number).tolist()
            x = [waveforms.slotted(row, slots) for row in x]
        x = np.squeeze(x)
        x = self._up(x.real if "real" in self else x)
        x = x / abs(x).max()
        return x * min(rms(self.signal(0)) / rms(x), 1) if number else x

    @property
    def wanted(self):
        return [self.signal(0), 0.5 * self.signal(1)][: 1 + ("several" in self)]

    def plant(self, drive):
        """The whole output for a looped drive, with no noise."""
        u = self._down(np.asarray(drive))
        if "iq" in self:
            u = u + 0.02j * u.conj() + 0.008
        if "states" in self:  # traps that hold the envelope's peaks lower the gain
            envelope = np.sqrt(np.mean(abs(np.atleast_2d(u)) ** 2, axis=0))
            u = u * (1 - (0.15 - 0.08j) * trapped(envelope, 700, looped=True))
        if "circuit" in self:
            y = plants.CIRCUITS["doherty-circuit"].plant(noise_db=None)(u)
        elif "real" in self:
            y = np.tanh(1.2 * (u + 0.1 * np.roll(u, 1)) + 0.1) - np.tanh(0.1)
        else:
            kind = self.options["ports"]
            device = getattr(plants, kind or "amplifier")(noise_db=None)
            y = device(np.concatenate([u[..., -256:], u], axis=-1))[..., 256:]
        return self._up(y)

    def bench(self):
        """The plant behind its receiver, whose noise is fresh in each call."""
        rng = np.random.default_rng(self.seed)

        def measure(drive):
            y = self._down(self.plant(drive))
            if "narrow" in self:
                y = filtered(y, (1 + (self.offset / 0.75) ** 40) ** -0.5)
            noise = 4e-4 * gaussian(rng, y.size).reshape(y.shape)
            return self._up(y + (noise.real if "real" in self else noise))

        return measure

    def fit(self, *model, probe=False, **options):
        bench = self.bench()

        def capture(x):
            x = unbend.probe(x) if probe else x
            pairs = zip(np.atleast_2d(x), np.atleast_2d(bench(x)), strict=True)
            each = [unbend.Capture(*pair, self.rate) for pair in pairs]
            return each if "ports" in self else each[0]

        captures = [*map(capture, self.wanted)]
        given = captures if "several" in self else captures[0]
        return unbend.fit(given, *model, **self.options | options)

    def linearize(self, *model, **options):
        given = self.wanted if "several" in self else self.wanted[0]
        options = self.options | {"sample_rate": self.rate} | options
        return unbend.linearize(self.bench(), given, *model, **options)

    def figures(self, y, x):
        """The worst port's ACLR, and its error within the channel, in dB."""
        each = []
        for heard, sent in zip(*(np.atleast_2d(self._down(s)) for s in (y, x)), strict=True):
            power = abs(np.fft.fft(heard)) ** 2
            low, own, high = (power[abs(self.offset - c) <= 0.477].sum() for c in (-1, 0, 1))
            heard, sent = (filtered(s, abs(self.offset) <= 0.5) for s in (heard, sent))
            error = rms(matched(in_step(heard, sent, 8), sent) - sent) / rms(sent)
            each.append((10 * np.log10(max(low, high) / own), 20 * np.log10(error)))
        return np.max(each, axis=0)

    def beside_bare(self, model, x):
        """The true `figures` with the model, and those of the bare device at equal power."""
        y, level = self.plant(model.limited(x, periodic=True)), 1.0
        for _ in range(5):
            level *= rms(y) / rms(bare := self.plant(level * x))
        return self.figures(y, x), self.figures(bare, x)

    def _up(self, envelope):
        if "passband" not in self:
            return envelope
        lines = np.zeros((*envelope.shape[:-1], STEP * self.length // 2 + 1), complex)
        lines[..., self._lines] = np.fft.fft(envelope, norm="forward") / 2
        return np.fft.irfft(lines, norm="forward")

    def _down(self, samples):
        if "passband" not in self:
            return samples
        return 2 * np.fft.ifft(np.fft.rfft(samples, norm="forward")[..., self._lines]) * self.length

    @property
    def _lines(self):
        return round(CARRIER / RATE * self.length) + np.fft.ifftshift(
            np.arange(self.length) - self.length // 2
        )
