"""The ways in which `unbend loop` measures."""

import math
import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from unbend import plants
from unbend.errors import UnbendError
from unbend.formats import read_rows, read_signal, write_channels, write_signal
from unbend.instruments.session import Limits, Session, connect
from unbend.learning.result import Result
from unbend.measure import power_db
from unbend.measure.blocks import audible
from unbend.options import BenchOptions
from unbend.plants.command import TIMEOUT, run_measurement, words_of
from unbend.plants.journal import Measure
from unbend.signals import Samples, Signal


class Way(NamedTuple):
    """A bench. Its name has all that must stay the same for a loop to be resumed.

    `is_simulated` is asked only after a measurement, when instruments are open.
    """

    name: str
    measure: Measure | None
    max_rms: float = math.inf
    is_simulated: Callable[[], bool] = lambda: False


BY_HAND = Way("recordings made by hand", None)


def program(command: str, timeout: float | None) -> Way:
    if not (words := words_of(command)):
        raise UnbendError("Give --command a program to run.")
    echo = partial(print, file=sys.stderr)  # which leaves stdout to --json
    run = partial(run_measurement, words, timeout=timeout or TIMEOUT, show=echo)
    return Way(f"the command {shlex.join(words)}", run)


def virtual(plant: str, rate: float | None, seed: int) -> Way:
    device = plants.by_name(plant, rate, seed=seed)

    def measure(drive: Path, recording: Path) -> None:
        write_channels(recording, device(read_rows([drive])[0]), rate)

    return Way(f"the virtual plant {plant}", measure, is_simulated=lambda: True)


def instruments(
    wanted: Signal, frequency: float | None, options: BenchOptions, stack: ExitStack
) -> Way:
    """They are opened into `stack` for the first measurement, and so after the folder is locked."""
    limits = Limits(audible(wanted.samples, "The wanted signal"), options)

    @cache
    def session() -> Session:
        return stack.enter_context(connect(wanted, frequency=frequency or 0, **vars(options)))

    name = (
        f"{options.generator} and {options.analyzer} at {frequency or 0:.12g} Hz and "
        f"{options.level:g} dBm, losing {options.input_loss:g} and {options.output_loss:g} dB"
    )
    return Way(
        name, _on_files(lambda drive: session()(drive)), limits.max_rms, lambda: session().simulated
    )


def levels(result: Result, wanted: Signal, level: float) -> str:
    """What to set the generator to for the predistorted signal, and what then comes out."""
    drive = level + power_db(result.model(wanted.samples)) - power_db(wanted.samples)
    return (
        f"The predistorted signal has {drive:.2f} dBm at the amplifier's input, and gives "
        f"{result.metrics['signals'][-1]['power_db']:.2f} dBm at its output."
    )


def _on_files(plant: Callable[[Samples], Signal]) -> Measure:
    def measure(drive: Path, recording: Path) -> None:
        write_signal(recording, plant(read_signal(drive).samples))

    return measure
