"""`unbend compare`."""

from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unbend.cli import _options as option
from unbend.cli._results import run_folder
from unbend.errors import UnbendError
from unbend.options import Role, Training

Names = Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())]
Counts = Annotated[list[int] | None, Parameter(consume_multiple=True, negative=())]


def compare(
    *captures: str,
    outputs: Names = None,
    out: Path = Path("comparison"),
    models: Names = None,
    budgets: Counts = None,
    taps: Counts = None,
    seeds: int | None = None,
    role: Role = "predistorter",
    options: Annotated[Training, option.Flat] = Training(),
    sample_rate: option.SampleRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = "1",
    carrier_frequency: option.CarrierFrequency = None,
    sample_type: option.SampleType = None,
    workers: int | None = None,
    scheduler: str | None = None,
    json: option.Json = False,
) -> None:
    """Find what each family of models reaches on your captures, and at what cost.

    Args:
        captures: Files or folders that each hold both signals, or one capture's input and output.
            With --outputs, the inputs: one for all, or one for each.
        outputs: The recorded outputs, one for each capture.
        out: The folder for the CSV files, the report and finished trials. A second run resumes.
        models: Families. By default all.
        budgets: Search each family within so many real coefficients. By default 50 100 250.
        taps: Train each family's default structure on so many consecutive lags.
        seeds: How many to try. By default two for one capture, and one for several.
        role: Where the model sits.
        workers: Local processes. By default one for each core.
        scheduler: A Dask scheduler's address. Its workers then do the work.
    """
    from unbend import formats
    from unbend.files import printable, refuse_overwriting
    from unbend.report import comparison as report
    from unbend.report.terminal import as_json, progress_bar, show, tell
    from unbend.studies import compare as study

    pairs = _paired(captures, outputs, sample_type)
    names = [output or input for input, output in pairs]
    if len(set(names)) < len(names):
        raise UnbendError(f"{max(names, key=names.count)} is named twice. Give each capture once.")
    files = []
    for path in (*captures, *(outputs or ())):
        with suppress(UnbendError):  # A missing file fails its own trials, and no others.
            files += formats.source_files(path)
    refuse_overwriting(files, [out / name for name in report.FILES])
    read = partial(formats.read_capture, sample_rate=sample_rate, sample_type=sample_type)
    with progress_bar() as progress:
        result = study.compare(
            {
                printable(name): partial(read, *pair)
                for name, pair in zip(names, pairs, strict=True)
            },
            models,
            budgets=budgets,
            taps=taps or (),
            seeds=seeds,
            role=role,
            channel=option.channel_from(bandwidth, carriers, carrier_frequency),
            store=out / "trials",
            workers=workers,
            scheduler=scheduler,
            progress=progress,
            **vars(options),
        )
    if not result.summaries:
        first = result.trials[0]
        raise UnbendError(f"Every trial failed. The first, on {first.capture}: {first.error}")
    with run_folder(out, "compare") as run:
        report.write(run.folder, result)
    tell(*run.notes)
    if json:
        print(as_json(report.figures(result)))
    else:
        show(*report.summary(result), f"Wrote {out / 'report.html'} and {out / 'trials.csv'}")


def _paired(
    captures: tuple[str, ...], outputs: list[str] | None, sample_type: str | None
) -> list[tuple[str, str | None]]:
    from unbend.formats import list_signals

    if outputs:
        if len(captures) not in (1, len(outputs)):
            raise UnbendError(
                f"There are {len(captures)} inputs and {len(outputs)} outputs. Give one input for "
                "all outputs, or one for each."
            )
        return list(zip(cycle(captures), outputs))
    single = False
    with suppress(UnbendError):
        single = len(captures) > 1 and len(list_signals(captures[0], sample_type=sample_type)) == 1
    if single and len(captures) > 2:
        raise UnbendError(
            f"{captures[0]} holds one signal. Put --outputs before the files of the outputs."
        )
    return [(captures[0], captures[1])] if single else [(path, None) for path in captures]
