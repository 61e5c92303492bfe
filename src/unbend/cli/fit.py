"""`unbend fit`."""

from pathlib import Path
from typing import Literal

from unbend.cli import _options as option
from unbend.cli._results import check_folder, publish


def fit(
    input: str,
    output: str | None = None,
    /,
    *,
    out: Path,
    model: option.Family = "auto",
    like: option.Like = None,
    role: Literal["predistorter", "equalizer", "behavioral"] | None = None,
    budget: option.Budget = None,
    operations: option.Operations = None,
    lookahead: option.Lookahead = None,
    gain: option.Gain = None,
    peak: option.Peak = None,
    sample_rate: option.SampleRate = None,
    output_rate: option.OutputRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = 1,
    sample_type: option.SampleType = None,
    align: option.Align = True,
    adjacent_db: option.AdjacentDb = 0.0,
    faults: option.Faults = None,
    solver: Literal["lm", "adam"] = "lm",
    seed: option.Seed = 0,
    json: option.Json = False,
) -> None:
    """Learn a predistorter, an equalizer or a behavioural model from a capture.

    Args:
        input: What was sent, or a file or folder that holds both signals.
        output: What was received. FILE:NAME picks one of several signals.
        out: The folder for model.json, metrics.json and report.html.
        role: Where the model sits. By default before the device, as a predistorter.
        solver: Levenberg-Marquardt, or Adam as in the attention paper.
    """
    import unbend
    from unbend.report.terminal import progress_bar

    check_folder(out, [input, output, like])
    choice = option.choice_from(model, like)
    capture = option.capture_from(
        input, output, sample_rate, output_rate, bandwidth, carriers, sample_type
    )
    with progress_bar() as progress:
        result = unbend.fit(
            capture,
            choice,
            role=role,
            budget=budget,
            operations=operations,
            lookahead=lookahead,
            gain=gain,
            peak=peak,
            align=align,
            adjacent_db=adjacent_db,
            faults=faults,
            solver=solver,
            seed=seed,
            progress=progress,
        )
    names = " and ".join(Path(path).name for path in (input, output) if path)
    publish(result, out, f"Unbend: {names}", json)
