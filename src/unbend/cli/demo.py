"""`unbend demo`."""

from pathlib import Path
from typing import Literal

from unbend.cli._options import Json, Seed
from unbend.cli._results import check_folder, publish
from unbend.errors import UnbendError


def demo(
    system: Literal["pa", "rof", "bench", "powers", "gan", "bands", "array", "beam"] = "pa",
    /,
    *,
    out: Path = Path("unbend-demo"),
    serve: bool = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Linearize a built-in device and write a report. No files are needed.

    Args:
        system: A Doherty circuit from one probe, a radio-over-fiber link, or a closed loop through
            virtual instruments; or a base station: a Doherty at several powers, GaN with long-term
            memory, two bands, an array with crosstalk, or an analog array's beam.
        out: The folder for model.json, metrics.json and report.html.
        serve: For bench: only keep the instruments listening, to rehearse your own commands on.
    """
    from unbend.cli.reproduce import rof
    from unbend.report.terminal import progress_bar
    from unbend.studies.demo import linearize_amplifier
    from unbend.studies.stations import TITLES, linearize_station

    check_folder(out, [])
    if serve and system != "bench":
        raise UnbendError("--serve is for unbend demo bench.")
    if system == "bench":
        _bench(out, serve, seed, json)
        return
    if system == "rof":
        rof(out=out, sweeps=False, seed=seed, json=json)
        return
    if system != "pa":
        with progress_bar() as progress:
            result = linearize_station(system, seed, progress)
        publish(result, out, f"Unbend demo: {TITLES[system]}", json, "demo")
        return
    with progress_bar() as progress:
        result = linearize_amplifier(seed, progress)
    publish(result, out, "Unbend demo: a simulated Doherty, from one probe", json, "demo")


def _bench(out: Path, serve: bool, seed: int, json: bool) -> None:
    import shlex
    import time

    from unbend.cli._benches import levels
    from unbend.files import sparing
    from unbend.formats import write_signal
    from unbend.instruments.virtual import VirtualBench
    from unbend.report.terminal import progress_bar, show, tell
    from unbend.studies.demo import BENCH, bench_flags, bench_signal, linearize_on

    wanted = bench_signal(seed)
    with sparing(out, "demo") as files:
        write_signal(files.folder / "wanted.npz", wanted)
    tell(*files.notes)
    with VirtualBench(output_loss=BENCH["output_loss"], seed=seed) as bench:
        if serve:
            flags = bench_flags(bench)
            words = ["unbend", "loop", str(out / "wanted.npz"), *flags, "--out", str(out / "loop")]
            show("Listening until Ctrl-C. In another terminal, try:", shlex.join(words))
            while True:
                time.sleep(1)
        with progress_bar() as progress:
            result = linearize_on(bench, wanted, seed, progress)
    with sparing(out, "demo") as files:
        (files.folder / "scpi.txt").write_text("\n".join(bench.transcript) + "\n", "utf-8")
    publish(result, out, "Unbend demo: a closed loop on virtual instruments", json, "demo")
    if not json:
        most = max(level.rms_dbm for level in bench.levels)
        show(
            levels(result, wanted, BENCH["level"]),
            f"The amplifier got {most:.2f} dBm at most, and RF is "
            f"{'on' if bench.generator.output else 'off'}. {out / 'scpi.txt'} has every command.",
        )
