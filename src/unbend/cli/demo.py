"""`unbend demo`."""

from pathlib import Path
from typing import Literal

from unbend.cli._options import Json, Seed
from unbend.cli._results import check_folder, publish


def demo(
    system: Literal["pa", "rof"] = "pa",
    /,
    *,
    out: Path = Path("unbend-demo"),
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Linearize a built-in device and write a report. No files are needed.

    Args:
        system: A saturating power amplifier, or a radio-over-fiber link.
        out: The folder for model.json, metrics.json and report.html.
    """
    from unbend.cli.reproduce import rof
    from unbend.report.terminal import progress_bar
    from unbend.studies.demo import linearize_amplifier

    check_folder(out, [])
    if system == "rof":
        rof(out=out, sweeps=False, seed=seed, json=json)
        return
    with progress_bar() as progress:
        result = linearize_amplifier(seed, progress)
    publish(result, out, "Unbend demo: a simulated amplifier with memory and noise", json, "demo")
