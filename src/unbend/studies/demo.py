"""The demonstrations: a virtual amplifier, linearized from one probe or on a virtual bench."""

from dataclasses import replace

from unbend.captures.probing import probe
from unbend.instruments import connect
from unbend.instruments.virtual import VirtualBench
from unbend.learning.fitting import fit
from unbend.learning.loop.linearize import linearize
from unbend.learning.result import Result
from unbend.learning.solvers.solution import Progress
from unbend.measure.matching import in_step
from unbend.plants import by_name
from unbend.signals import Capture, Channel, Samples, Signal
from unbend.studies.stations import on_plant
from unbend.waveforms import ofdm

_LENGTH, _SAMPLE_RATE, _BANDWIDTH, _BUDGET = 1 << 15, 122.88e6, 20e6, 120
BENCH = {"frequency": 3.5e9, "level": -20.0, "max_level": -18.0, "output_loss": 30.0}
"""At this level the signal's peaks drive the virtual amplifier fully."""


def linearize_amplifier(seed: int, progress: Progress) -> Result:
    """Fit a predistorter to one probe, and measure it on a waveform that it has not seen."""
    device = by_name("doherty-circuit", seed=seed)
    known, fresh = (ofdm(_LENGTH, _SAMPLE_RATE, _BANDWIDTH, seed=2 * seed + n) for n in (0, 1))
    sent = probe(known.samples)
    capture = Capture(sent, device(sent), _SAMPLE_RATE, known.channel)
    result = fit(capture, wanted=known.samples, budget=_BUDGET, seed=seed, progress=progress)

    def timed(drive: Samples) -> Samples:
        """The circuit delays by half a sample, which no analyser counts as error."""
        return in_step(device(drive), fresh.samples)

    (evidence,) = on_plant(timed, result.model, fresh.samples, periodic=True)
    return replace(result, assess=lambda: evidence, waveform=fresh, simulated=True)


def bench_signal(seed: int) -> Signal:
    return Signal(ofdm(_LENGTH, _SAMPLE_RATE, _BANDWIDTH, seed=seed).samples, _SAMPLE_RATE)


def bench_flags(bench: VirtualBench) -> list[str]:
    """The options with which `unbend loop` measures on `bench`."""
    settings = bench.addresses | {name: f"{value:g}" for name, value in BENCH.items()}
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def linearize_on(bench: VirtualBench, wanted: Signal, seed: int, progress: Progress) -> Result:
    """Close the loop through the drivers and the sockets that real instruments would get."""
    with connect(wanted, **bench.addresses, **BENCH) as plant:
        channel = Channel(_BANDWIDTH)
        return linearize(
            plant, wanted, channel=channel, budget=_BUDGET, seed=seed, progress=progress
        )
