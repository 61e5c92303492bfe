"""The options of the library's calls. Each is a keyword there, and a flag of the command too."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args, get_origin, get_type_hints

from unbend.errors import UnbendError, require_positive, whole_number

Role = Literal["predistorter", "equalizer", "behavioral"]
Solver = Literal["lm", "adam", "adam-long"]
PortKind = Literal["bands", "array"]
AVERAGE = 2**0.5
"""By default, a drive's RMS value stays within 3 dB of the wanted signal's."""
_LEAST = {"budget": 1, "operations": 1, "multipliers": 1, "lookahead": 0, "seed": 0}
_LEAST |= {"measurements": 4}
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}


def frequency_from(text: str) -> float:
    """In Hz, as a user types it."""
    match = re.fullmatch(
        r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *([kmg]?)(?:hz|s/s|sps)?", text.lower().strip()
    )
    if match is None:
        raise ValueError(f"{text!r} is no frequency. Write it as 983.04e6 or 983.04MHz.")
    return float(f"{float(match[1]) * _PREFIXES[match[2]]:.15g}")


@dataclass(frozen=True, kw_only=True)
class Levels:
    """What the samples stand for on the bench.

    Attributes:
        dbm_offset: The device's output in dBm where the recording has a magnitude of 1, with the
            attenuators' loss added.
        input_dbm_offset: The device's input in dBm where the signal sent has a magnitude of 1.
        supply_watts: The supply's power during the recording, for the efficiency.
    """

    dbm_offset: float | None = None
    input_dbm_offset: float | None = None
    supply_watts: float | None = None

    def __post_init__(self) -> None:
        for offset in (self.dbm_offset, self.input_dbm_offset):
            if offset is not None and not abs(offset) <= 300:
                raise UnbendError(f"An offset in dB must lie within 300 of zero, not {offset}.")
        if self.supply_watts is not None:
            require_positive(self.supply_watts, "The supply's power")
        if self.dbm_offset is None and (self.supply_watts, self.input_dbm_offset) != (None, None):
            raise UnbendError("Gain and efficiency need the output in dBm. Give --dbm-offset too.")

    @property
    def gain_offset_db(self) -> float | None:
        """What makes the device's gain of the gain from one file to the other."""
        if self.dbm_offset is None or self.input_dbm_offset is None:
            return None
        return self.dbm_offset - self.input_dbm_offset


@dataclass(frozen=True, kw_only=True)
class Training:
    """What every way of learning takes.

    Attributes:
        lookahead: The most samples that the model may look ahead.
        align: Remove delay, frequency and phase from the output, or take the samples as they are.
        phase_sensitive: Let a search use terms that depend on the input's absolute phase. By
            default it does, except for a predistorter of aligned complex samples.
        solver: Levenberg-Marquardt, Adam as in the attention paper, or Adam until it stops gaining.
    """

    lookahead: int | None = None
    align: bool = True
    phase_sensitive: bool | None = None
    solver: Solver = "lm"

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(type(self)).items():
            if (value := getattr(self, name)) is None:
                continue
            literals = (kind for kind in (hint, *get_args(hint)) if get_origin(kind) is Literal)
            if (choices := get_args(next(literals, None))) and value not in choices:
                raise UnbendError(
                    f"There is no {name} {value!r}. Choose from {', '.join(choices)}."
                )
            if name in _LEAST:
                whole_number(value, f"The {name}", 2**63 if name == "seed" else 10**9, _LEAST[name])
            elif name == "dbm_offset":
                Levels(dbm_offset=value)
            elif name in (
                "gain",
                "back_off_db",
                "input_evm_percent",
                "peak",
                "average",
                "observation_bandwidth",
            ):
                require_positive(value, f"The {name.replace('_', ' ')}")


@dataclass(frozen=True, kw_only=True)
class Options(Training):
    """What `fit` and `linearize` both take.

    Attributes:
        budget: The most real coefficients. Without it, a search stops at 500.
        operations: The most real multiplies and adds per sample.
        multipliers: The most multipliers in a Verilog core of one sample a clock.
        gain: A predistorter's gain, in output units for each input unit. By default the highest
            that the device's peak output allows.
        back_off_db: In place of the gain, how far the mean output power lies below the device's
            peak output, in dB.
        peak: A predistorter's highest output magnitude. By default the input's peak, or the
            AM/AM maximum where the curve turns over.
        adjacent_db: How much more the error in the adjacent channels counts than the rest.
        faults: Whose DC offset and I/Q imbalance the recordings show. A predistorter cancels the
            transmitter's. By default those that mix with the signal are the transmitter's.
        observation_bandwidth: The width in Hz that the receiver passes, around the channel. By
            default it is found from the recording, where it is narrower than the distortion.
        dbm_offset: The device's output in dBm where the recording has a magnitude of 1, with the
            attenuators' loss added.
        input_evm_percent: The EVM that the input has already, as from crest-factor reduction. It
            counts in every EVM. The commands take it from a generated waveform's recipe.
        ports: What several signals that are sent together are: bands in one amplifier, or the
            antennas of an array. The budget is then for all ports together.
        states: Whether a search may add long-term memory, for heat and traps, where that pays.
        seed: The same seed gives the same model.
    """

    budget: int | None = None
    operations: int | None = None
    multipliers: int | None = None
    gain: float | None = None
    back_off_db: float | None = None
    peak: float | None = None
    adjacent_db: float = 0.0
    faults: Literal["receiver", "transmitter"] | None = None
    observation_bandwidth: float | None = None
    dbm_offset: float | None = None
    input_evm_percent: float | None = None
    ports: PortKind | None = None
    states: bool = True
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class FitOptions(Options):
    """What `fit` takes.

    Attributes:
        role: Where the model sits. By default before the device, as a predistorter.
        twins: Whether a predistorter trains on the drives that a model of the device asks for, and
            not on the recorded pairs. By default it does, unless its structure is given.
        blind: Give an equalizer a blind receiver, which finds each recording's gain, DC, timing
            and carrier phase with no reference.
        in_band: Weight the error of a real passband signal's equalizer in its channel.
    """

    role: Role | None = None
    twins: bool | None = None
    blind: bool = True
    in_band: bool = True


@dataclass(frozen=True, kw_only=True)
class LoopOptions(Options):
    """What `linearize` takes.

    Attributes:
        average: No drive above this RMS value is sent. By default 3 dB above the wanted signal's.
        measurements: The most measurements, 4 or more. Learning ends when a round gains under
            0.3 dB.
        method: Iterative learning control and then a fit, or iterated indirect learning.
        probe: Whether the ramp plays the signal's probe, which radiates outside the channel.
    """

    average: float | None = None
    measurements: int = 30
    method: Literal["ilc", "ila"] = "ilc"
    probe: bool = True


@dataclass(frozen=True, kw_only=True)
class SpecOptions:
    """The flags that make an `unbend.Spec`. With any limit, the most power within it is sought.

    Attributes:
        spec: A standard's limits: nr-bs, nr-bs-fr2, nr-ue or wifi, and perhaps the modulation, as
            in nr-bs-64qam. The flags below change it.
        max_aclr: The highest ACLR in dBc, as --max-aclr=-45.
        max_evm: The highest EVM in per cent, crest-factor reduction included.
        mask: An emission mask: nr-bs, nr-ue, lte-bs, lte-ue, wifi, or a table of your own.
        margin_db: How far to stay below each limit. By default 0.5.
    """

    spec: str | None = None
    max_aclr: float | None = None
    max_evm: float | None = None
    mask: str | None = None
    margin_db: float | None = None


@dataclass(frozen=True, kw_only=True)
class BenchOptions:
    """What `unbend.instruments.connect` takes. Levels are in dBm at the amplifier's connectors.

    Attributes:
        generator: Its address: HOST, HOST:PORT or a VISA name for SCPI, ip:HOST for a Pluto or an
            AD9361, or tcp://HOST:PORT for GNU Radio.
        analyzer: Its address, in the same forms.
        level: The wanted signal's mean power at the amplifier's input, in dBm.
        max_level: The most mean power that the amplifier's input may ever get, in dBm.
        max_peak: The same for the peak power. By default, max_level plus the signal's PAPR.
        input_loss: From the generator to the amplifier, in dB. A driver's gain is negative.
        output_loss: From the amplifier to the analyzer, in dB.
        reference_level: The highest peak to expect at the amplifier's output, in dBm. By default
            a SCPI analyzer keeps the range that it has.
        analyzer_rate: The analyzer's sample rate in Hz, where it is not the signal's.
        passes: Of the waveform in each recording. They are averaged.
        settle: Seconds between switching RF on and recording.
        timeout: The most seconds for an instrument's answer (30), or a program's run (600).
        generator_full_scale: A radio's power in dBm for a full-scale tone, an AD936x's at 0 dB.
        analyzer_full_scale: The power in dBm that drives a radio's receiver to full scale.
        analyzer_gain: An AD936x's receive gain, in dB.
    """

    generator: str | None = None
    analyzer: str | None = None
    level: float | None = None
    max_level: float | None = None
    max_peak: float | None = None
    input_loss: float = 0.0
    output_loss: float = 0.0
    reference_level: float | None = None
    analyzer_rate: float | None = None
    passes: int = 1
    settle: float = 0.1
    timeout: float | None = None
    generator_full_scale: float | None = None
    analyzer_full_scale: float = 0.0
    analyzer_gain: float = 0.0

    def __post_init__(self) -> None:
        whole_number(self.passes, "The passes", 64)
        for name, value in vars(self).items():
            low, high = _BENCH_RANGES.get(name, (-200, 200))
            if name in ("generator", "analyzer") or value is None is getattr(BenchOptions, name):
                continue
            if not (isinstance(value, Real) and low <= float(value) <= high):
                raise UnbendError(
                    f"{name} must be a number from {low:g} to {high:g}, not {value!r}."
                )


_BENCH_RANGES = {"analyzer_rate": (1, 1e12), "settle": (0, 3600), "timeout": (1e-3, 1e6)}
"""The other numbers are in dB or dBm, and lie within 200 of zero."""


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """What `export` takes.

    Attributes:
        bits: The length of samples and coefficients, 6 to 24. By default 16.
        guard_bits: How much longer the signals between input and output are. By default 2.
        max_loss_db: In place of a word length, take the shortest that loses no more.
        floor_db: The NMSE and ACLR that your system reaches in floating point. The loss is
            predicted against it.
        input_range: What a full-scale input word stands for, in the capture's units. By default,
            1.25 times the highest input that the model learned.
        output_range: The same for the output. A predistorter's is by default that of its input.
        tables: Put the static gains of a polynomial or a spline into tables of so many segments,
            such as 64, which saves multipliers.
        samples_per_clock: The Verilog core takes so many samples side by side, up to 16.
        clocks_per_sample: The Verilog core uses each multiplier for so many products, up to 64.
        name: Begins the names of generated files, functions and modules. By default unbend.
        vectors: The samples in the golden vectors.
        entries: The entries in each look-up table of a mat or csv export.
    """

    bits: int | None = None
    guard_bits: int | None = None
    max_loss_db: float | None = None
    floor_db: float = -50.0
    input_range: float | None = None
    output_range: float | None = None
    tables: int | None = None
    samples_per_clock: int | None = None
    clocks_per_sample: int | None = None
    name: str | None = None
    vectors: int = 2000
    entries: int = 256

    def __post_init__(self) -> None:
        for name, least, most in (
            ("vectors", 64, 1_000_000),
            ("entries", 2, 4096),
            ("samples_per_clock", 1, 16),
            ("clocks_per_sample", 1, 64),
        ):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(value, name, most, least))
        if min(self.samples_per_clock or 1, self.clocks_per_sample or 1) > 1:
            raise UnbendError(
                "A core takes several samples a clock or several clocks a sample. Give one of them."
            )
