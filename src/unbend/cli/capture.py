"""`unbend capture`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from unbend.cli import _options as option
from unbend.errors import UnbendError
from unbend.options import BenchOptions

if TYPE_CHECKING:
    from unbend.report.table import Table

_MOST_LEVELS = 200


def capture(
    input: str,
    /,
    *,
    out: Path,
    instruments: Annotated[BenchOptions, option.Flat] = BenchOptions(),
    frequency: option.Frequency = None,
    probe: bool = True,
    sweep_from: float | None = None,
    step: float = 1.0,
    sample_rate: option.SampleRate = None,
    bandwidth: option.Bandwidth = None,
    carriers: option.Carriers = "1",
    sample_type: option.SampleType = None,
    json: option.Json = False,
) -> None:
    """Play a signal on a generator and record an amplifier's output, once or over a power sweep.

    A recording's squared magnitude is the power at the amplifier's output, in mW.

    Args:
        input: The signal to play.
        out: The recording. A sweep adds the level to the name. A probe, and each drive of a sweep,
            is written beside it as NAME_drive.
        probe: Play the signal's probe, which `fit` learns the most from. It radiates outside the
            channel. Use --no-probe with an antenna, or to measure ACLR.
        sweep_from: Sweep up to --level from this level, in dBm.
        step: Of the sweep, in dB.
    """
    import unbend
    from unbend.captures.probing import RADIATES
    from unbend.files import refuse_overwriting, sparing
    from unbend.formats import source_files, target_files
    from unbend.instruments import Level
    from unbend.measure import aclr, estimate_channel
    from unbend.measure.occupancy import has_probe
    from unbend.report.terminal import as_json, progress_bar, show, tell

    wanted = unbend.read_signal(input, sample_rate, sample_type=sample_type)
    channel, top = option.channel_from(bandwidth, carriers, None), instruments.level or 0.0
    paths = {top: out}
    if sweep_from is not None:
        ending = "".join(out.suffixes[-1:])
        stem = out.name.removesuffix(ending)
        levels = _sweep(sweep_from, top, step)
        paths = {level: out.with_name(f"{stem}_{level:g}dBm{ending}") for level in levels}
    drives = {level: p.with_stem(f"{p.stem}_drive") for level, p in paths.items()}
    drives = drives if probe or sweep_from is not None else {}
    targets = [file for p in (*paths.values(), *drives.values()) for file in target_files(p)]
    refuse_overwriting(source_files(input), targets)
    if probe:  # whose own mean power is the level, so that it keeps a limit that equals the level
        wanted = unbend.probe(wanted)
        tell(f"{RADIATES} --no-probe plays the signal as it is.")
    is_probe = has_probe(wanted.samples)
    rows: list[dict[str, Any]] = []
    connection = unbend.instruments.connect(wanted, frequency=frequency or 0, **vars(instruments))
    with connection as plant, progress_bar() as progress:
        channel = channel or estimate_channel(wanted.samples, wanted.sample_rate or 1)
        for level, path in paths.items():
            progress(f"{level:g} dBm", len(rows) / len(paths))
            drive = unbend.Signal(wanted.samples * 10 ** ((level - top) / 20), wanted.sample_rate)
            with sparing(path.parent, None, path.name) as files:
                recording = plant(drive.samples)
                notes = unbend.write_signal(files.folder / path.name, recording).notes
                if drives:
                    unbend.write_signal(files.folder / drives[level].name, drive)
            tell(*files.notes, *notes)
            mean, peak = Level.of(recording.samples)
            rate = recording.sample_rate or 1
            leakage = aclr(recording.samples, rate, channel) if channel and not is_probe else None
            rows.append(
                {"file": path, "input_dbm": level, "output_dbm": mean, "gain_db": mean - level}
                | {"peak_dbm": peak, "aclr_db": leakage and leakage.worst_db}
            )
    print(as_json({"recordings": rows})) if json else show(_table(rows, is_probe))


def _sweep(start: float, stop: float, step: float) -> list[float]:
    """Rising levels that end at `stop`."""
    if not (step >= 0.01 and 0 <= (stop - start) / step < _MOST_LEVELS):
        raise UnbendError(
            f"A sweep rises from --sweep-from to --level, in steps of 0.01 dB or more and in up to "
            f"{_MOST_LEVELS} levels."
        )
    steps = int((stop - start) / step + 1e-6)
    return [round(stop - step * number, 6) for number in range(steps, -1, -1)]


def _table(rows: list[dict[str, Any]], is_probe: bool) -> "Table":
    from unbend.report.table import Table

    def cell(value: object) -> str:
        return f"{value:.2f}" if isinstance(value, float) else "-" if value is None else str(value)

    columns = "File", "Input dBm", "Output dBm", "Gain dB", "Peak dBm", "Worse ACLR dBc"
    cells = [[*map(cell, row.values())] for row in rows]
    note = "A probe fills the adjacent channels, so no ACLR is given." * is_probe
    return Table("Measured at the amplifier", columns, cells, note)
