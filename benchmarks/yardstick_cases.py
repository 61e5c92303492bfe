"""Seeded combinations of a plant, a signal and a bench."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import unbend
from unbend import plants, waveforms
from unbend.measure.blocks import rms
from unbend.plants.slow_effects import trapped

LENGTH, BANDWIDTH = 24576, 20e6
# Each plant's built-in device, and the range of its drive in dB.
PLANTS = {
    "soft": ("default", -2, 2),
    "doherty": ("doherty", -1, 2),
    "expanding": ("expanding", -3, 0),
    "turning over": ("saleh", 2.5, 5),
    "saturated": ("doherty", 5, 8),
    "echo": ("echo", -1, 2),
    "filter ahead": ("rapp", 0, 4),
    "two filters": ("wiener-hammerstein", -1, 1),
    "laser": ("laser", 0, 3),
    "dfb": ("dfb", -1, 1),
    "mzm": ("mzm", 0, 3),
}
SIGNALS = ["ofdm", "unwindowed", "single carrier", "dc null", "two carriers", "tones", "am"]
SIGNALS += ["bursts", "power step"]
BENCHES = ["plain", "narrow", "plain", "spur", "filtered copy"]
CIRCUITS = ["class ab", "doherty", "narrow doherty", "poor bias feed", "gan doherty"]
CIRCUITS += ["mismatched doherty", "doherty"]
CIRCUIT_SIGNALS = ["ofdm", "ofdm", "single carrier"]
AROUND = ["plain", "driver", "plain", "reconstruction filter", "echo"]
HIDDEN = ["rapp", "doherty-circuit", "default", "gan-circuit", "doherty", "class-ab-circuit"]
HIDDEN += ["wiener-hammerstein"]
HIDING = ["filter", "traps", "filter", "filter and traps", "plain"]


def filtered(x, response):
    return np.fft.ifft(np.fft.fft(x) * response)


def gaussian(rng, length=LENGTH):
    return rng.normal(size=(length, 2)) @ [1, 1j] / 2**0.5


@dataclass(frozen=True)
class Case:
    """Consecutive seeds run through the plants, signals and benches, whose counts are coprime."""

    seed: int

    plant_name = property(lambda self: [*PLANTS][self.seed % len(PLANTS)])
    signal_name = property(lambda self: SIGNALS[self.seed % len(SIGNALS)])
    bench_name = property(lambda self: BENCHES[self.seed % len(BENCHES)])
    oversampling = property(lambda self: round(self.draw(0).uniform(3, 10), 1))
    snr_db = property(lambda self: round(self.draw(1).uniform(30, 60)))
    rate = property(lambda self: self.oversampling * BANDWIDTH)
    channel, length = unbend.Channel(BANDWIDTH), LENGTH

    def __str__(self):
        names = f"{self.plant_name}, {self.signal_name}, {self.bench_name}"
        return f"{self.seed:4} {names:43} {self.oversampling:4}x {self.snr_db} dB"

    def draw(self, purpose):
        return np.random.default_rng([self.seed, purpose])

    @cached_property
    def offset(self):
        """Each line's frequency, in channel widths."""
        return np.fft.fftfreq(self.length) * self.oversampling

    def plant(self, drive):
        """The whole output for a looped drive, with no noise."""
        (name, *drives), rng = PLANTS[self.plant_name], self.draw(2)
        drive_db = rng.uniform(*drives)
        if name in plants.catalog.TRANSMITTERS:
            transmitter = plants.catalog.TRANSMITTERS[name]()
            link = plants.Link(transmitter, plants.Fiber(rng.uniform(5, 20)), noisy=False)
            # At a rate of its own, where the laser's dynamics take few steps for each sample.
            return link.plant(1e9, drive_db=drive_db)(drive) / link.full_scale
        if self.plant_name == "filter ahead":  # an analog second-order Butterworth low-pass
            s = 1j * self.offset / rng.uniform(1.2, 2)
            drive = filtered(drive, 1 / (1 + 2**0.5 * s + s**2))
        if name in ("saleh", "rapp"):  # which have no memory of their own
            drive = drive + 0.06 * np.exp(6j * rng.random()) * np.roll(drive, 1)
        device = plants.amplifier(name, drive_db=drive_db, noise_db=None)
        return device(np.concatenate([drive[-256:], drive]))[256:]

    def signal(self, fresh):
        """The capture's waveform of peak 1, or a fresh one of the same kind, power and peak."""
        rng, name, n = self.draw(3 + fresh), self.signal_name, np.arange(self.length)
        seed, distance = int(rng.integers(1 << 30)), abs(self.offset)
        x = waveforms.ofdm(self.length, self.rate, BANDWIDTH, seed=seed).samples
        if name == "unwindowed":
            used = abs(np.fft.fftfreq(2048)) * self.oversampling < 0.45
            symbols = np.fft.ifft(used * gaussian(rng, self.length).reshape(-1, 2048))
            x = np.hstack([symbols[:, -144:], symbols]).ravel()[: self.length]
        elif name == "single carrier":
            x = waveforms.qam(self.length, self.rate, BANDWIDTH, order=16, seed=seed).samples
        elif name in ("dc null", "two carriers"):
            x = filtered(x, distance > (0.015 if name == "dc null" else 0.25))
        elif name == "tones":
            tones = int(self.draw(5).choice([2, 3, 8]))
            x = waveforms.multitone(
                self.length, self.rate, BANDWIDTH, tones=tones, seed=seed
            ).samples
        elif name == "am":
            message = filtered(gaussian(rng, self.length), distance < 0.4).real
            x = 1 + 0.8 * message / abs(message).max() + 0j
        elif name in ("bursts", "power step"):
            level = (
                (n % 6144 < 3500) if name == "bursts" else np.where(n < 0.6 * self.length, 1, 0.25)
            )
            x = x * filtered(level, np.exp(-((self.offset / 0.01) ** 2))).real
        if not fresh:
            return x / abs(x).max()
        # Peaks that the capture never showed would be limited, and hide all else.
        return x * min(rms(self.signal(False)) / rms(x), 1 / abs(x).max())

    @cached_property
    def capture(self):
        x, rng, name = self.signal(False), self.draw(6), self.bench_name
        played, edge = x, np.maximum(abs(self.offset) - 0.5, 0)
        if name == "filtered copy":
            skirt = filtered(gaussian(rng, self.length), (edge > 0) / (1 + edge / 0.2))
            played = x + skirt * (rng.uniform(0.003, 0.01) * rms(x) / rms(skirt))
            x = filtered(played, np.exp(-((edge / rng.uniform(0.1, 0.3)) ** 2)))
        y = self.plant(played)
        noise = rms(y) * 10 ** (-self.snr_db / 20) * gaussian(rng, self.length)
        if name == "narrow":
            corner, order = rng.uniform(0.65, 1.1), rng.integers(8, 20)
            y = filtered(y, (1 + (self.offset / corner) ** (2 * order)) ** -0.5)
        elif name == "spur":
            turns = rng.uniform(0.6, 1.4) / self.oversampling * np.arange(self.length)
            noise += rms(y) * 10 ** rng.uniform(-2.2, -1.5) * np.exp(2j * np.pi * turns)
        return unbend.Capture(x, y + noise, self.rate, self.channel)

    def bench(self, purpose):
        """The plant with the receiver's noise, which is fresh in each call."""
        rng, floor = self.draw(purpose), rms(self.capture.y) * 10 ** (-self.snr_db / 20)
        return lambda drive: self.plant(drive) + floor * gaussian(rng, len(drive))

    def recorded(self, sent, purpose=8):
        return unbend.Capture(sent, self.bench(purpose)(sent), self.rate, self.channel)

    def aclr_db(self, y):
        """Of the whole loop, by its spectral lines."""
        power = abs(np.fft.fft(y)) ** 2
        low, own, high = (power[abs(self.offset - c) <= 0.477].sum() for c in (-1, 0, 1))
        return 10 * np.log10(max(low, high) / own + 1e-12)

    def bare(self, x, output_rms):
        """The plant's output with no predistorter, at a given output power."""
        level = output_rms / rms(self.plant(x))
        for _ in range(4):
            level *= output_rms / rms(y := self.plant(level * x))
        return y


@dataclass(frozen=True)
class CircuitCase(Case):
    """A transistor circuit with values drawn at random, on a bench that sees all of its output."""

    plant_name = property(lambda self: CIRCUITS[self.seed % len(CIRCUITS)])
    signal_name = property(lambda self: CIRCUIT_SIGNALS[self.seed % len(CIRCUIT_SIGNALS)])
    bench_name = property(lambda self: AROUND[self.seed % len(AROUND)])
    oversampling = property(lambda self: round(self.draw(0).uniform(4.5, 8.5), 1))
    snr_db = property(lambda self: round(self.draw(1).uniform(45, 55)))
    length = 16384

    @cached_property
    def circuit(self):
        between, name = self.draw(2).uniform, self.plant_name
        poor_feed = name == "poor bias feed"
        return plants.Circuit(
            doherty="doherty" in name,
            drive=between(1.0, 1.3),
            bias=between(0, 0.06) + 0.05 * (name == "gan doherty"),
            peaking_bias=between(-0.6, -0.4),
            peaking_drive=between(1.4, 1.7),
            knee=between(0.11, 0.16),
            input_q=between(5, 8) if name == "narrow doherty" else between(2, 4),
            output_q=between(4, 6) if name == "narrow doherty" else between(2.5, 4),
            gate_varactor=between(0.01, 0.05 if "doherty" in name else 0.15),
            drain_varactor=between(0.1, 0.25 if "doherty" in name else 0.5),
            feedback=between(0.002, 0.008),
            feed_impedance=between(0.35, 0.55) if poor_feed else between(0.15, 0.35),
            feed_resonance=between(0.035, 0.055) if poor_feed else between(0.08, 0.12),
            traps=between(0.04, 0.1) * (name == "gan doherty"),
            heat=between(0.1, 0.2) * (name == "gan doherty"),
            reflection=between(0.1, 0.2) * np.exp(1j * between(0, 7)) * ("mismatched" in name),
        )

    def plant(self, drive):
        between, name = self.draw(7).uniform, self.bench_name
        if name == "driver":  # a soft limiter behind its own matching, 9 dB from its saturation
            drive = drive + 0.05 * np.exp(1j * between(0, 7)) * np.roll(drive, 1)
            power = abs(drive) ** 2 * between(0.08, 0.16)
            drive = drive * np.exp(0.5j * power) / np.sqrt(1 + power)
        elif name == "reconstruction filter":  # Butterworth's of the third order
            s = 1j * self.offset / between(2, 3)
            drive = filtered(drive, 1 / ((1 + s) * (1 + s + s**2)))
        y = self.circuit.plant(noise_db=None)(drive)
        echo = between(0.02, 0.06) * np.exp(1j * between(0, 7)) * (name == "echo")
        return y + echo * np.roll(y, int(between(6, 20)))


@dataclass(frozen=True)
class HiddenCase(Case):
    """An amplifier with what a plain capture hides: a steep filter ahead of it, traps, or both."""

    plant_name = property(lambda self: HIDDEN[self.seed % len(HIDDEN)])
    signal_name = property(lambda self: CIRCUIT_SIGNALS[self.seed % len(CIRCUIT_SIGNALS)])
    bench_name = property(lambda self: HIDING[self.seed % len(HIDING)])
    oversampling = property(lambda self: round(self.draw(0).uniform(4.5, 7), 1))
    snr_db = property(lambda self: round(self.draw(1).uniform(40, 58)))
    length = 8192

    def plant(self, drive):
        between, name = self.draw(2).uniform, self.plant_name
        edge, order = between(0.65, 1.5), between(3, 8)
        depth, release = between(0.04, 0.12) * np.exp(1j * between(-1, 1)), between(100, 1500)
        if "filter" in self.bench_name:
            drive = filtered(drive, (1 + abs(self.offset / edge) ** (2 * order)) ** -0.5)
        if "traps" in self.bench_name:
            drive = drive * (1 - depth * trapped(abs(drive), release, looped=True))
        device = plants.by_name(name, drive_db=between(-1, 1), noise_db=-200)
        if "circuit" in name:
            return device(drive)
        return device(np.concatenate([drive[-256:], drive]))[256:]
