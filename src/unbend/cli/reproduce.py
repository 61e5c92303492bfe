from pathlib import Path

from cyclopts import App

from unbend.cli._options import Hertz, Json, SampleRate, SampleType, Seed
from unbend.cli._results import run_folder
from unbend.files import printable

reproduce = App(name="reproduce", help="Rerun a paper's experiments, beside its published figures.")


@reproduce.command
def rof(
    *,
    out: Path = Path("rof"),
    curve: Path | None = None,
    bias: float | None = None,
    depth: float | None = None,
    floor: float = 0.5,
    carrier: Hertz = 2.2e9,
    channels: int = 1,
    networks: bool = True,
    sweeps: bool = True,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """A neural compensator behind a radio-over-fiber link (Najarro and Kim, 2018).

    Args:
        out: The folder for model.json, metrics.json and report.html.
        curve: A table of a laser's measured current and power, in place of the built-in curve.
        bias: In mA. By default a third of the way from the threshold to the highest power.
        depth: RMS modulation depth. By default calibrated to the paper's uncompensated EVM.
        floor: The EVM in percent that the noise alone causes.
        carrier: The radio frequency.
        channels: Radio channels side by side, each with its own EVM.
        networks: Try other numbers of neurons and layers.
        sweeps: Try other drives, noise floors and biases.
    """
    from unbend import formats, plants
    from unbend.files import refuse_overwriting
    from unbend.report import rof as report
    from unbend.report.terminal import as_json, progress_bar, show, tell
    from unbend.studies import rof as study

    refuse_overwriting(
        formats.source_files(curve) if curve else [], [out / name for name in report.FILES]
    )
    laser = plants.read_light_current(curve) if curve else plants.self_heating_curve()
    setup = study.Setup(laser, bias and bias * 1e-3, depth, floor, carrier, channels, seed)
    with progress_bar() as progress:
        result = study.reproduce(setup, networks=networks, sweeps=sweeps, progress=progress)
    name = printable(curve.name) if curve else "built in"
    with run_folder(out, "reproduce") as run:
        report.write(run.folder, result, name)
    tell(*run.notes)
    if json:
        print(as_json(result.figures))
    else:
        show(*report.summary(result, name), f"Wrote {out / 'report.html'}")


@reproduce.command
def attention(
    input: str | None = None,
    output: str | None = None,
    /,
    *,
    out: Path = Path("attention"),
    full: bool = False,
    sample_rate: SampleRate = None,
    sample_type: SampleType = None,
    seed: Seed = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    json: Json = False,
) -> None:
    """Attention-guided memory polynomials against a dense network, by Adam and by LM.

    Args:
        input: A capture's input, or a file or folder with both signals. By default the built-in
            amplifier, at a low and a high drive.
        output: The capture's output.
        out: The folder for metrics.json and report.html.
        full: Every tap count and size of the paper, with its exhaustive search, Adam until it stops
            gaining, and the AGMPNN from a random start too. Takes hours on one core.
        workers: Local processes. By default one for each core.
        scheduler: A Dask scheduler's address. Its workers then do the work.
    """
    from unbend.files import refuse_overwriting
    from unbend.formats import read_capture, source_files
    from unbend.report import attention as report
    from unbend.report.terminal import as_json, progress_bar, show, tell
    from unbend.studies import attention as study

    captures = None
    if input is not None:
        sources = [file for path in (input, output) if path for file in source_files(path)]
        refuse_overwriting(sources, [out / name for name in report.FILES])
        capture = read_capture(input, output, sample_rate, sample_type=sample_type)
        captures = {printable(Path(output or input).name or input): capture}
    plan = study.FULL if full else study.QUICK
    with progress_bar() as progress:
        levels = study.reproduce(
            captures, plan, seed=seed, workers=workers, scheduler=scheduler, progress=progress
        )
    with run_folder(out, "reproduce") as run:
        report.write(run.folder, levels)
    tell(*run.notes)
    if json:
        print(as_json(report.figures(levels)))
    else:
        show(*report.summary(levels), f"Wrote {out / 'report.html'}")
