"""`unbend loop`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from unbend.cli import _options as option
from unbend.cli._results import check_folder, publish
from unbend.errors import UnbendError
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
        drive_format: The extension of the drive files.
        recording_format: The extension of the recordings.
    """
    import unbend
    from unbend.learning.loop.bench import UnusableRecording
    from unbend.measure.blocks import rms
    from unbend.plants.journal import AwaitingRecording, Journal
    from unbend.report.terminal import as_json, progress_bar, show

    check_folder(out, [input, like])
    choice = option.choice_from(model, like)
    wanted = unbend.read_signal(input, sample_rate, sample_type=sample_type)
    rate = wanted.sample_rate
    suffixes = (f".{name.lstrip('.')}" for name in (drive_format, recording_format))
    measure = _measure(plant, command, rate, options.seed)
    journal = Journal(out / "rounds", measure, rate, rms(wanted.samples), *suffixes)
    try:
        with progress_bar() as progress:
            channel = option.channel_from(bandwidth, carriers, carrier_frequency)
            result = unbend.linearize(
                journal, wanted, choice, channel=channel, progress=progress, **vars(options)
            )
    except UnusableRecording as error:
        raise UnbendError(
            f"{error}\nThat round is now in {journal.set_aside()}. Run the same command again to "
            "measure it afresh."
        ) from error
    except AwaitingRecording as pause:
        if json:
            print(as_json({"play": pause.drive, "record": pause.recording, "notes": pause.notes}))
        else:
            show(str(pause), "Then run the same command again.")
        return
    publish(result, out, f"Unbend: closed loop on {Path(input).name}", json)


def _measure(
    plant: str | None, command: str | None, rate: float | None, seed: int
) -> "Measure | None":
    import shlex
    from functools import partial

    import unbend
    from unbend.plants.command import run_measurement

    if command is not None:
        try:
            words = shlex.split(command)
        except ValueError as error:
            raise UnbendError(f"Cannot read --command: {error}. Check its quotes.") from error
        if plant is not None or not words:
            raise UnbendError("Give either --plant, or --command with a program to run.")
        return partial(run_measurement, words)
    if plant is None:
        return None
    device = unbend.plants.by_name(plant, rate, seed=seed)

    def simulate(drive: Path, recording: Path) -> None:
        unbend.write_signal(
            recording, unbend.Signal(device(unbend.read_signal(drive).samples), rate)
        )

    return simulate
