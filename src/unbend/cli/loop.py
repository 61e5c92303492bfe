"""`unbend loop`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from unbend.cli import _options as option
from unbend.cli._results import check_folder, publish
from unbend.errors import UnbendError, require_positive
from unbend.options import LoopOptions

if TYPE_CHECKING:
    from unbend.plants.journal import Measure


def loop(
    input: str,
    /,
    *,
    out: Path,
    plant: str | None = None,
    command: str | None = None,
    timeout: float = 600.0,
    drive_format: str = "npy",
    recording_format: str = "npy",
    model: option.Family = "auto",
    like: option.Like = None,
    options: Annotated[LoopOptions, option.Flat] = LoopOptions(),
    sample_rate: option.SampleRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = "1",
    carrier_frequency: option.CarrierFrequency = None,
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Learn a predistorter with the device in the loop.

    With neither --plant nor --command, it writes one drive, says what to record, and stops. Every
    round is kept in OUT/rounds, and the same command carries on from there.

    Args:
        input: The wanted signal.
        out: The folder for the rounds, model.json, metrics.json and report.html.
        plant: A virtual plant, as for simulate.
        command: Your program that plays {drive} and records to {output}. No shell runs it.
        timeout: The most seconds that the program may take for one measurement.
        drive_format: The extension of the drive files.
        recording_format: The extension of the recordings.
    """
    from dataclasses import replace

    import unbend
    from unbend.learning.loop.recorder import UnusableRecording
    from unbend.measure.blocks import rms
    from unbend.plants.journal import AwaitingRecording, Journal, fingerprint
    from unbend.report.terminal import as_json, progress_bar, show

    check_folder(out, [input, like])
    choice, channel = (
        option.choice_from(model, like),
        option.channel_from(bandwidth, carriers, carrier_frequency),
    )
    wanted = unbend.read_signal(input, sample_rate, sample_type=sample_type)
    rate = wanted.sample_rate
    suffixes = (f".{name.lstrip('.')}" for name in (drive_format, recording_format))
    bench, measure = _bench(plant, command, timeout, rate, options.seed)
    changed = {name: v for name, v in vars(options).items() if v != getattr(LoopOptions, name)}
    request = fingerprint(wanted.samples, rate, model, like and like.read_bytes(), channel, changed)
    with Journal(out / "rounds", bench, measure, rate, rms(wanted.samples), *suffixes) as journal:
        if notice := journal.finished(request, out / "model.json"):
            print(as_json({"finished": notice})) if json else show(notice)
            return
        try:
            with progress_bar() as progress:
                result = unbend.linearize(
                    journal,
                    wanted,
                    choice,
                    channel=channel,
                    progress=progress,
                    earlier=journal.earlier(),
                    **vars(options),
                )
        except UnusableRecording as error:
            aside = ", ".join(map(str, journal.set_aside(error.first)))
            raise UnbendError(
                f"{error}\nSet aside as {aside}. Run the same command again to measure afresh."
            ) from error
        except AwaitingRecording as pause:
            if json:
                todo = {"play": pause.drive, "record": pause.recording, "notes": pause.notes}
                print(as_json(todo))
            else:
                show(str(pause), "Then run the same command again.")
            return
        result = replace(result, findings=(*result.findings, *journal.findings))
        publish(result, out, f"Unbend: closed loop on {Path(input).name}", json, "loop")
        journal.finish(request, out / "model.json")


def _bench(
    plant: str | None, command: str | None, timeout: float, rate: float | None, seed: int
) -> "tuple[str, Measure | None]":
    """What measures, in words and as a function."""
    import shlex
    import sys
    from functools import partial

    import unbend
    from unbend.plants.command import run_measurement, words_of

    if command is not None:
        if not (words := words_of(command)) or plant is not None:
            raise UnbendError("Give either --plant, or --command with a program to run.")
        require_positive(timeout, "The timeout")

        def echo(line: str) -> None:
            print(line, file=sys.stderr)  # which leaves stdout to --json

        run = partial(run_measurement, words, timeout=timeout, show=echo)
        return f"the command {shlex.join(words)}", run
    if plant is None:
        return "recordings made by hand", None
    device = unbend.plants.by_name(plant, rate, seed=seed)

    def simulate(drive: Path, recording: Path) -> None:
        unbend.write_signal(
            recording, unbend.Signal(device(unbend.read_signal(drive).samples), rate)
        )

    return f"the virtual plant {plant}", simulate
