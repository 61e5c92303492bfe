"""`unbend loop`."""

from pathlib import Path
from typing import Annotated

from unbend.cli import _options as option
from unbend.cli._results import check_folder, publish, with_waveform
from unbend.errors import UnbendError
from unbend.options import BenchOptions, LoopOptions, SpecOptions


def loop(
    input: str,
    /,
    *more: str,
    out: Path,
    plant: str | None = None,
    command: str | None = None,
    instruments: Annotated[BenchOptions, option.Flat] = BenchOptions(),
    frequency: option.Frequency = None,
    drive_format: str = "npy",
    recording_format: str | None = None,
    model: option.Family = "auto",
    like: option.Like = None,
    options: Annotated[LoopOptions, option.Flat] = LoopOptions(),
    limits: Annotated[SpecOptions, option.Flat] = SpecOptions(),
    sample_rate: option.SampleRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = "1",
    carrier_frequency: option.CarrierFrequency = None,
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Learn a predistorter with the device in the loop.

    It measures with --generator and --analyzer, a --command or a --plant. With none of them, it
    writes one drive, says what to record, and stops. Every round is kept in OUT/rounds, and the
    same command carries on from there.

    Args:
        input: The wanted signal.
        more: Further ones: at other powers or, with --ports, for the other bands or antennas.
        out: The folder for the rounds, model.json, metrics.json and report.html.
        plant: A virtual plant, as for simulate.
        command: Your program that plays {drive} and records to {output}. No shell runs it.
        drive_format: The extension of the drive files.
        recording_format: The extension of the recordings: npy, or npz from instruments.
    """
    from contextlib import ExitStack
    from dataclasses import replace

    import numpy as np

    import unbend
    from unbend.captures.probing import RADIATES
    from unbend.cli import _benches
    from unbend.cli._spec import spec_from, with_input_evm
    from unbend.learning.loop.recorder import UnusableRecording
    from unbend.measure.blocks import rms
    from unbend.plants.journal import AwaitingRecording, Journal, fingerprint
    from unbend.report.terminal import as_json, progress_bar, show, tell

    names = [n for path in (input, *more) for n in _signals(path, options, sample_type)]
    check_folder(out, [*names, like])
    choice, channel = (
        option.choice_from(model, like),
        option.channel_from(bandwidth, carriers, carrier_frequency),
    )
    every = [unbend.read_signal(name, sample_rate, sample_type=sample_type) for name in names]
    wanted = max(every, key=lambda signal: rms(signal.samples))  # to which --level refers
    rate = wanted.sample_rate
    stack, wired = ExitStack(), bool(instruments.generator or instruments.analyzer)
    if wired + (plant is not None) + (command is not None) > 1:
        raise UnbendError("Give only one of --generator with --analyzer, --command and --plant.")
    if wired and options.ports:
        raise UnbendError("The instruments' drivers have one channel. Use --command for --ports.")
    if wired:
        bench = _benches.instruments(wanted, frequency, instruments, stack)
    elif frequency or replace(instruments, timeout=None) != BenchOptions():
        raise UnbendError("Levels, losses and a frequency need --generator and --analyzer.")
    elif command is not None:
        bench = _benches.program(command, instruments.timeout)
    else:
        bench = _benches.BY_HAND if plant is None else _benches.virtual(plant, rate, options.seed)
    formats = drive_format, recording_format or ("npz" if wired else "npy")
    suffixes = (f".{name.lstrip('.')}" for name in formats)
    changed = {name: v for name, v in vars(options).items() if v != getattr(LoopOptions, name)}
    if spec := spec_from(limits):
        changed["spec"] = spec
    options = options if every[1:] else with_input_evm(options, input, wanted.samples)
    if wired and options.dbm_offset is None:
        options = replace(options, dbm_offset=0.0)  # since instruments record in dBm
    sent = np.concatenate([signal.samples for signal in every])
    request = fingerprint(sent, rate, model, like and like.read_bytes(), channel, changed)
    level = rms(wanted.samples)
    journal = Journal(out / "rounds", bench.name, bench.measure, rate, level, *suffixes)
    journal.max_rms, journal.is_simulated = bench.max_rms, bench.is_simulated
    with journal, stack:
        if notice := journal.finished(request, out / "model.json"):
            print(as_json({"finished": notice})) if json else show(notice)
            return
        if options.probe and plant is None and not any((out / "rounds").glob("*")):
            tell(f"The ramp plays a probe. {RADIATES} --no-probe ramps with the signal itself.")
        try:
            with progress_bar() as progress:
                result = unbend.linearize(
                    journal,
                    every,
                    choice,
                    channel=channel,
                    spec=spec,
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
        result = result if every[1:] else with_waveform(result, input, sample_type)
        publish(result, out, f"Unbend: closed loop on {Path(input).name}", json, "loop")
        journal.finish(request, out / "model.json")
    if instruments.level is not None and not json:
        show(_benches.levels(result, wanted, instruments.level))


def _signals(path: str, options: LoopOptions, sample_type: str | None) -> list[str]:
    from unbend.formats import channel_names

    return channel_names(path, sample_type) if options.ports else [path]
