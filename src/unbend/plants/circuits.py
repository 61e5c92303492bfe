"""Amplifiers that are circuits, integrated through every cycle of their carrier."""

import cmath
import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unbend.errors import UnbendError
from unbend.plants.amplifiers import NOISE_DB
from unbend.plants.plant import Plant, envelope_plant, plant_input, require_between
from unbend.plants.slow_effects import heated, trapped
from unbend.signals import Samples

CYCLES = 8
"""Of the carrier in a sample, so a channel of a fifth of the sample rate is 2.5 % wide."""
_STEPS = 24
"""In a cycle. They follow a drain into its knee, and leave an error below -60 dB."""
_FRAME, _REACH = CYCLES // 2 * _STEPS, 7
"""The envelope is taken at twice its rate, with so many steps in a frame between two values. A
filter over so many frames on each side then interpolates it to -100 dB."""
_SETTLING, _CHUNK = 256, 32
"""The frames after which the bias feed has stopped ringing, and those whose steps fit a cache."""
_PASSES = 3
"""Traps and heat move the gain by a tenth, so each pass leaves about that much of their error."""
_TRAP_SAMPLES, _HEAT_SAMPLES = 2500.0, 4000.0
_RANGES = {
    "drive": (0.01, 3),
    "bias": (-0.3, 0.5),
    "peaking_bias": (-1.5, 0),
    "peaking_drive": (0.5, 3),
    "knee": (0.1, 0.5),
    "input_q": (1, 12),
    "output_q": (2.5, 12),
    "gate_varactor": (0, 0.3),
    "drain_varactor": (0, 0.8),
    "feedback": (0, 0.05),
    "feed_impedance": (0.01, 1),
    "feed_resonance": (0.02, 0.3),
    "traps": (0, 0.3),
    "heat": (0, 0.5),
}
"""Within these the steps are stable, and the circuit settles in time."""


@dataclass(frozen=True)
class Circuit:
    """One transistor in class AB, or two as a Doherty. Voltages are parts of the supply's, and
    impedances of a transistor's best load.

    Args:
        drive: The gate's swing for an envelope of 1.
        bias: The gate's voltage above its threshold. `peaking_bias` is the second transistor's.
        peaking_drive: The second gate's swing, over the first's.
        knee: The drain voltage below which the current collapses.
        input_q: Of the gate's matching network. `output_q` is that of the drain's.
        gate_varactor: The part by which the gate's capacitance follows its voltage.
        drain_varactor: The susceptance by which the drain's does.
        feedback: The susceptance from drain to gate.
        feed_impedance: Of the bias feed with its decoupling capacitor, the root of L over C.
        feed_resonance: Their resonance, as a part of the carrier frequency.
        traps: The rise of the threshold, for each unit of the drain's recent highest swing.
        heat: The part of the current that is lost for each unit of mean dissipation.
        reflection: The load's reflection coefficient. A magnitude of 0.2 is a VSWR of 1.5.
    """

    doherty: bool = False
    drive: float = 1.1
    bias: float = 0.03
    peaking_bias: float = -0.5
    peaking_drive: float = 1.55
    knee: float = 0.13
    input_q: float = 3.0
    output_q: float = 3.0
    gate_varactor: float = 0.05
    drain_varactor: float = 0.2
    feedback: float = 0.005
    feed_impedance: float = 0.25
    feed_resonance: float = 0.1
    traps: float = 0.0
    heat: float = 0.0
    reflection: complex = 0.0

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            require_between(getattr(self, name), low, high, f"The circuit's {name}")
        require_between(abs(self.reflection), 0, 0.5, "The magnitude of the load's reflection")

    def plant(
        self, *, drive_db: float = 0.0, noise_db: float | None = NOISE_DB, seed: int = 0
    ) -> Plant:
        """For complex envelopes that play in a loop. The arguments are those of `amplifier`."""
        return envelope_plant(self._output, plant_input, drive_db, noise_db, seed)

    @property
    def elements(self) -> dict[str, float]:
        """The values in the netlist."""
        matched = 0.5 if self.doherty else 1.0
        load = matched * (1 + self.reflection) / (1 - self.reflection)
        series = 2 * matched  # a Q of 2 keeps the harmonics from the load
        return {
            "gate_resistance": 1 / self.input_q,
            "gate_varactor": self.gate_varactor,
            "feedback_capacitance": self.feedback,
            "knee": self.knee,
            "choke": 1 / self.output_q,
            "drain_capacitance": self.output_q + self.doherty,
            "drain_varactor": self.drain_varactor,
            "feed": self.feed_impedance / self.feed_resonance,
            "feed_resistance": 0.02,
            "feed_damping": 2.5 * self.feed_impedance,
            "decoupling": 1 / (self.feed_impedance * self.feed_resonance),
            "output_inductance": series + max(load.imag, 0),
            "output_capacitance": 1 / (series - min(load.imag, 0)),
            "load": load.real,
        }

    @property
    def sources(self) -> list[tuple[float, float, float]]:
        """Each transistor's bias, its amplitude for an envelope of 1, and its delay in cycles."""
        amplitude = self.drive / self.input_q
        peaking = self.peaking_bias, self.peaking_drive * amplitude, 0.25
        return [(self.bias, amplitude, 0.0), peaking][: 1 + self.doherty]

    def _output(self, x: Samples) -> Samples:
        from scipy.signal import resample

        envelope, slow = resample(x, 2 * len(x)), np.outer([0, 1], np.ones(2 * len(x)))
        for _ in range(_PASSES - 1 if self.traps or self.heat else 0):
            _, swing, dissipation = self._integrated(envelope, slow)
            slow[0] = self.traps * trapped(np.sqrt(2 * swing.real), 2 * _TRAP_SAMPLES, True)
            slow[1] = 1 - self.heat * heated(dissipation.real, 2 * _HEAT_SAMPLES, True)
        y = resample(self._integrated(envelope, slow)[0], len(x))
        if not np.isfinite(y).all():
            raise UnbendError("The circuit's equations diverged. Lower the drive.")
        # The gate lags its source by a quarter cycle, the drain inverts, and so does an inverter.
        return y * cmath.exp(-0.5j * math.pi * (1 - self.doherty))

    def _integrated(self, envelope: Samples, slow: Samples) -> Samples:
        """For each frame, the load's envelope and the means of the netlist's other outputs."""
        from unbend.plants.netlist import Elements, equations
        from unbend.plants.runge_kutta import RUNS, integrate

        # The circuit forgets its past, so stretches of the drive run side by side, each with a
        # lead-in.
        length = math.ceil(len(envelope) / RUNS)
        frames = _CHUNK * math.ceil((_SETTLING + length + _REACH) / _CHUNK)
        firsts = length * np.arange(RUNS) - _SETTLING
        rest = [0, 1, 0, 1, *(v for bias, *_ in self.sources for v in (0, bias, 0, 1))]
        states = np.outer(rest + [0] * self.doherty, np.ones(RUNS))
        rising = [(b, a * _carrier(delay)) for b, a, delay in self.sources]
        elements = Elements(**self.elements)
        heard = np.zeros((3, frames + 2 * _REACH, RUNS), complex)
        inputs = np.empty((2 + len(rising), _CHUNK + 1, _FRAME, RUNS))
        for start in range(0, frames, _CHUNK):
            at = firsts + np.arange(start - _REACH, start + _CHUNK + 1 + _REACH)[:, None]
            inputs[:2] = slow.take(at[_REACH:-_REACH, None], axis=1, mode="wrap")
            around = sliding_window_view(envelope.take(at, mode="wrap"), 2 * _REACH + 1, 0).mT
            parts = np.hstack([around.real, around.imag])
            for row, (bias, carrier) in zip(inputs[2:], rising, strict=True):
                row[...] = bias + carrier @ parts
            steps = inputs.reshape(len(inputs), -1, RUNS)[:, : _CHUNK * _FRAME + 3]
            outputs = integrate(equations, elements, states, steps, 2 * math.pi / _STEPS, 3)
            load, *others = outputs.reshape(3, _CHUNK, _FRAME, RUNS)
            heard[1:, start + _REACH : start + _REACH + _CHUNK] = np.mean(others, axis=2)
            # The outputs begin one step after the inputs.
            i, q = np.split(_carrier(-1 / _STEPS).T @ load * (2 / _FRAME), 2, axis=1)
            for tap, part in enumerate(np.moveaxis(i + 1j * q, 1, 0)):
                heard[0, start + tap : start + tap + _CHUNK] += part
        kept = heard[:, _SETTLING + _REACH :][:, :length]
        return kept.mT.reshape(3, -1)[:, : len(envelope)]


@cache
def _carrier(delay: float) -> Samples:
    """The matrix from the I and then the Q of nearby frames to the steps of a modulated carrier."""
    from scipy.special import i0

    cycles = np.arange(_FRAME)[:, None] / _STEPS - delay
    away = cycles / (CYCLES // 2) - np.arange(-_REACH, _REACH + 1)
    window = i0(10 * np.sqrt(np.maximum(1 - (away / _REACH) ** 2, 0))) / i0(10)  # Kaiser's
    pulses = np.sinc(away) * window * np.exp(2j * np.pi * cycles)
    return np.hstack([pulses.real, -pulses.imag])


CIRCUITS = {
    "class-ab-circuit": Circuit(drive=1.2, gate_varactor=0.1, drain_varactor=0.3),
    "doherty-circuit": Circuit(doherty=True),
    "gan-circuit": Circuit(doherty=True, bias=0.08, traps=0.08, heat=0.15),
}
