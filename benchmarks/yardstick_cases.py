"""Seeded combinations of a plant, a signal and a bench, and textbook indirect learning on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import unbend
from unbend import plants, waveforms
from unbend.measure.blocks import limited, rms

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


def filtered(x, response):
    return np.fft.ifft(np.fft.fft(x) * response)


def gaussian(rng):
    return rng.normal(size=(LENGTH, 2)) @ [1, 1j] / 2**0.5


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
    channel = unbend.Channel(BANDWIDTH)

    def __str__(self):
        names = f"{self.plant_name}, {self.signal_name}, {self.bench_name}"
        return f"{self.seed:4} {names:43} {self.oversampling:4}x {self.snr_db} dB"

    def draw(self, purpose):
        return np.random.default_rng([self.seed, purpose])

    @cached_property
    def offset(self):
        """Each line's frequency, in channel widths."""
        return np.fft.fftfreq(LENGTH) * self.oversampling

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
        rng, name, n = self.draw(3 + fresh), self.signal_name, np.arange(LENGTH)
        seed, distance = int(rng.integers(1 << 30)), abs(self.offset)
        x = waveforms.ofdm(LENGTH, self.rate, BANDWIDTH, seed=seed).samples
        if name == "unwindowed":
            used = abs(np.fft.fftfreq(2048)) * self.oversampling < 0.45
            symbols = np.fft.ifft(used * gaussian(rng).reshape(-1, 2048))
            x = np.hstack([symbols[:, -144:], symbols]).ravel()[:LENGTH]
        elif name == "single carrier":
            x = waveforms.qam(LENGTH, self.rate, BANDWIDTH, order=16, seed=seed).samples
        elif name in ("dc null", "two carriers"):
            x = filtered(x, distance > (0.015 if name == "dc null" else 0.25))
        elif name == "tones":
            tones = int(self.draw(5).choice([2, 3, 8]))
            x = waveforms.multitone(LENGTH, self.rate, BANDWIDTH, tones=tones, seed=seed).samples
        elif name == "am":
            message = filtered(gaussian(rng), distance < 0.4).real
            x = 1 + 0.8 * message / abs(message).max() + 0j
        elif name in ("bursts", "power step"):
            level = (n % 6144 < 3500) if name == "bursts" else np.where(n < 0.6 * LENGTH, 1, 0.25)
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
            skirt = filtered(gaussian(rng), (edge > 0) / (1 + edge / 0.2))
            played = x + skirt * (rng.uniform(0.003, 0.01) * rms(x) / rms(skirt))
            x = filtered(played, np.exp(-((edge / rng.uniform(0.1, 0.3)) ** 2)))
        y = self.plant(played)
        noise = rms(y) * 10 ** (-self.snr_db / 20) * gaussian(rng)
        if name == "narrow":
            corner, order = rng.uniform(0.65, 1.1), rng.integers(8, 20)
            y = filtered(y, (1 + (self.offset / corner) ** (2 * order)) ** -0.5)
        elif name == "spur":
            turns = rng.uniform(0.6, 1.4) / self.oversampling * np.arange(LENGTH)
            noise += rms(y) * 10 ** rng.uniform(-2.2, -1.5) * np.exp(2j * np.pi * turns)
        return unbend.Capture(x, y + noise, self.rate, self.channel)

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


def memory_polynomial(v):
    return [np.roll(v * abs(v) ** k, lag) for lag in range(-2, 4) for k in range(9)]


def tables(v):
    hats = [np.maximum(1 - abs(np.minimum(abs(v), 1) * 15 - k), 0) for k in range(16)]
    return [np.roll(v * hat, lag) for lag in (-1, 0, 1) for hat in hats]


def textbook_drives(x, y, gain, peak, wanted):
    """Indirect learning of a 6-tap memory polynomial, and of three 16-knot tables."""
    for terms in (memory_polynomial, tables):
        weights = np.linalg.lstsq(np.transpose(terms(y / gain))[8:-8], x[8:-8])[0]
        yield limited(weights @ terms(wanted), peak)
