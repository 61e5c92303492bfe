"""The experiments of Najarro and Kim, JICCE 16(1), 2018, doi:10.6109/jicce.2018.16.1.1."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from unbend.errors import UnbendError
from unbend.measure import nmse_db
from unbend.studies.rof_bench import SAMPLE_RATE, Bench, Compensated, Setup

PUBLISHED = {"before_percent": 4.027, "after_percent": 2.605, "steps": 8, "seconds": 70}
PUBLISHED_BY_NEURONS = {
    1: (0.024997, 3.648),
    2: (0.024877, 2.796),
    3: (0.025153, 2.605),
    4: (0.025153, 2.758),
    5: (0.025132, 2.728),
    10: (0.024816, 2.669),
}
"""Its table 1: the training error and the EVM in percent."""

NETWORKS = (*((neurons,) for neurons in PUBLISHED_BY_NEURONS), (3, 3), (3, 3, 3))
FLOORS_PERCENT = (0.25, 0.5, 1.0, 1.5, 2.4)
DRIVES_DB = (-4.5, -3.0, -1.5, 0.0, 1.5, 3.0)
BIASES = (0.15, 0.25, 0.4, 0.5)


@dataclass(frozen=True)
class Network:
    """How one size of compensator did by the paper's method, and its EVM when trained in band.

    The NMSE is on the same fresh symbols as the EVM.
    """

    hidden: tuple[int, ...]
    parameters: int
    steps: int
    nmse_db: float
    evm_percent: float
    in_band_evm_percent: float


@dataclass(frozen=True)
class Point:
    """The EVM without and with a 1-3-1 compensator, by the paper's method at one operating point.

    Args:
        floor_percent: The EVM that the noise would cause at the headline's drive.
        drive_db: Relative to the headline's drive.
        refusal: Why `fit` would not train here, if it would not.
    """

    bias_ma: float
    depth: float
    floor_percent: float
    drive_db: float
    before_percent: float
    after_percent: float = math.nan
    refusal: str = ""


@dataclass(frozen=True, eq=False)
class Reproduction:
    """The headline, and whichever further experiments were run.

    Args:
        trial: The 1-3-1 compensator, trained on the error in the band.
        plain: The same by the paper's method.
    """

    bench: Bench
    trial: Compensated
    plain: Compensated
    networks: tuple[Network, ...] = ()
    sweep: tuple[Point, ...] = ()
    biases: tuple[Point, ...] = ()

    @property
    def figures(self) -> dict[str, Any]:
        """Every number of the report."""
        bench, trial = self.bench, self.trial
        return {
            "calibrated": bench.setup.depth is None,
            "sample_rate": SAMPLE_RATE,
            "carrier": bench.scoring.waveform.carrier,
            "bias_ma": 1e3 * bench.laser.operating_current,
            "depth": bench.laser.depth,
            "floor_percent": bench.setup.floor_percent,
            "before_percent": bench.uncompensated.evm_percent,
            "after_percent": trial.symbols.evm_percent,
            "channels_before_percent": bench.uncompensated.carrier_evm_percent,
            "channels_after_percent": trial.symbols.carrier_evm_percent,
            "steps": trial.fit.steps,
            "seconds": trial.seconds,
            "plain": {
                "before_percent": bench.uncompensated.evm_percent,
                "after_percent": self.plain.symbols.evm_percent,
                "channels_after_percent": self.plain.symbols.carrier_evm_percent,
                "steps": self.plain.fit.steps,
                "seconds": self.plain.seconds,
            },
            "published": PUBLISHED,
            "networks": self.networks,
            "sweep": self.sweep,
            "biases": self.biases,
        }


def reproduce(
    setup: Setup | None = None,
    *,
    networks: bool = True,
    sweeps: bool = True,
    progress: Callable[[str, float], None] = lambda stage, fraction: None,
) -> Reproduction:
    """Run the paper's table 2 and figure 4.

    Args:
        setup: The laser, noise and drive, which the paper does not give.
        networks: Also its table 1 and its test of more hidden layers.
        sweeps: Also other drives, noise levels and biases.
    """
    progress("Setting the drive", 0)
    bench = Bench.build(setup or Setup(), PUBLISHED["before_percent"])
    progress("Training the compensator", 0.05)
    bench.trial()  # Compiles, so that the next fit's time is that of training alone.
    result = Reproduction(bench, bench.trial(), bench.trial(in_band=False))
    if networks:
        found = []
        for index, hidden in enumerate(NETWORKS):
            progress(f"Hidden layers {hidden}", 0.1 + 0.3 * index / len(NETWORKS))
            found.append(_network(bench, hidden))
        result = replace(result, networks=tuple(found))
    if sweeps:
        sweep: list[Point] = []
        for index, floor in enumerate(FLOORS_PERCENT):
            progress(f"Drives at a floor of {floor:g} %", 0.4 + 0.4 * index / len(FLOORS_PERCENT))
            sweep += _drives(bench.with_floor(floor), floor)
        progress("Other biases", 0.8)
        result = replace(result, sweep=tuple(sweep), biases=tuple(_biases(bench)))
    return result


def _network(bench: Bench, hidden: tuple[int, ...]) -> Network:
    trial, weighted = (bench.trial(hidden, in_band=in_band) for in_band in (False, True))
    fit, evm = trial.fit, trial.symbols.evm_percent
    error_db = nmse_db(trial.output, bench.scoring.drive)
    return Network(
        hidden, fit.model.cost.parameters, fit.steps, error_db, evm, weighted.symbols.evm_percent
    )


def _point(bench: Bench, floor_percent: float, drive_db: float = 0.0) -> Point:
    laser, before = bench.laser, bench.uncompensated.evm_percent
    point = Point(1e3 * laser.operating_current, laser.depth, floor_percent, drive_db, before)
    try:
        return replace(point, after_percent=bench.trial(in_band=False).symbols.evm_percent)
    except UnbendError as error:
        return replace(point, refusal=str(error))


def _drives(bench: Bench, floor_percent: float) -> list[Point]:
    depths = {db: bench.laser.depth * 10 ** (db / 20) for db in DRIVES_DB}
    return [
        _point(bench.with_laser(depth=depth), floor_percent, db)
        for db, depth in depths.items()
        if depth <= bench.deepest
    ]


def _biases(bench: Bench) -> list[Point]:
    """Each bias at the drive that gives the headline's uncompensated EVM, if any drive does."""
    benches, target = [], bench.uncompensated.evm_percent
    for part in BIASES:
        with suppress(UnbendError):
            benches.append(bench.with_laser(bias=bench.setup.bias_at(part)).calibrated(target))
    return [_point(each, bench.setup.floor_percent) for each in benches]
