from pathlib import Path
from typing import TYPE_CHECKING, Any

from unbend.cli._links import link_from
from unbend.cli._options import Json, OptionalHertz, SampleRate, Seed
from unbend.errors import UnbendError

if TYPE_CHECKING:
    from unbend.plants import Link

_LABELS = {
    "drive_peak": "Drive's peak, of full scale",
    "threshold_ma": "Threshold, mA",
    "bias_ma": "Bias, mA",
    "launched_mw": "Light launched at rest, mW",
    "received_mw": "Light received at rest, mW",
    "output_peak": "Output's peak",
}


def simulate(
    input: Path,
    output: Path,
    *,
    plant: str = "default",
    sample_rate: SampleRate = None,
    sample_type: str | None = None,
    full_scale: float = 1.0,
    drive_db: float = 0.0,
    noise_db: float | None = None,
    curve: Path | None = None,
    bias: float | None = None,
    depth: float | None = None,
    fiber_km: float | None = None,
    carrier: OptionalHertz = None,
    remote_amplifier: str | None = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Send a waveform through a virtual amplifier or radio-over-fiber link.

    Args:
        input: The drive: a complex envelope, or a real radio signal.
        output: The file to write. Its extension picks the format.
        plant: An amplifier (default, doherty, expanding, echo, saleh, rapp, wiener-hammerstein)
            or a circuit (class-ab-circuit, doherty-circuit, gan-circuit), or a link (laser for a
            light-current curve, dfb for rate equations, mzm for a Mach-Zehnder modulator), or a
            base station (gan, beam, and for a file with a channel for each port, bands or array).
        sample_type: Of a raw input file, such as ci16.
        full_scale: The value in the input that drives the plant fully.
        drive_db: Below 0 the plant distorts less, above 0 more.
        noise_db: White noise at the output. By default -60 for an amplifier, and for a link only
            its shot, thermal and intensity noise.
        curve: For the laser, a table of its measured current and power. FILE:2,3 picks these
            columns by number or name, and FILE:2=A,3=mW gives their units too.
        bias: Of a link's transmitter: in mA for a laser, as a part of V_pi for the mzm.
        depth: A link's modulation depth under a full drive. By default 0.9.
        fiber_km: A link's length. By default 10.
        carrier: The radio frequency at which a link carries an envelope. By default 2.2GHz.
        remote_amplifier: An amplifier behind a link's photodiode.
    """
    from unbend import formats, plants
    from unbend.errors import require_positive
    from unbend.files import refuse_overwriting, sparing
    from unbend.measure.blocks import peak as peak_of
    from unbend.report.table import Table
    from unbend.report.terminal import as_json, show, tell

    require_positive(full_scale, "The full scale")
    names = (
        formats.channel_names(input, sample_type) if plant in ("bands", "array") else [str(input)]
    )
    sources = [
        *(file for name in names for file in formats.source_files(name)),
        *(formats.source_files(curve) if curve and plant == "laser" else []),
    ]
    refuse_overwriting(sources, formats.target_files(output))
    if names[1:]:
        drive, rate = formats.read_rows(names, sample_rate, sample_type=sample_type)
    else:
        signal = formats.read_signal(input, sample_rate, sample_type=sample_type)
        drive, rate = signal.samples, signal.sample_rate
    drive /= full_scale
    figures: dict[str, Any] = {"drive_peak": peak_of(drive)}
    if not 0.01 <= figures["drive_peak"] <= 2:
        peak = figures["drive_peak"] * full_scale
        raise UnbendError(
            f"{input} peaks at {peak:.4g}, and the plant is made for a peak of {full_scale:g}. "
            "Give the file's own scale with --full-scale, and change the level with --drive-db."
        )
    levels: dict[str, Any] = {"drive_db": drive_db, "noise_db": noise_db, "seed": seed}
    if plant in plants.catalog.TRANSMITTERS:
        link = link_from(plant, curve, bias, depth, fiber_km, remote_amplifier, seed)
        device = link.plant(rate, carrier, **levels)
        figures |= _budget(link)
    else:
        device = plants.by_name(plant, **levels)
        if {curve, bias, depth, fiber_km, carrier, remote_amplifier} != {None}:
            raise UnbendError(
                f"The plant {plant!r} is an amplifier, so a link's options do not apply. "
                "Add --plant laser, dfb or mzm."
            )
    samples = device(drive)
    figures["output_peak"] = peak_of(samples)
    with sparing(output.parent, "simulate", output.name) as out:
        written = formats.write_channels(out.folder / output.name, samples, rate)
    tell(*out.notes)
    notes = written.notes
    if json:
        print(as_json(figures | {"plant": plant, "notes": notes}))
    else:
        rows = [(_LABELS[key], f"{value:.4g}") for key, value in figures.items()]
        show(Table(f"Simulated plant: {plant}", (), rows), *notes, f"Wrote {output}")


def _budget(link: "Link") -> dict[str, float]:
    import numpy as np

    from unbend.plants import Laser, RateEquationLaser

    source, figures = link.transmitter, {}
    if isinstance(source, Laser):
        figures = {"threshold_ma": source.curve.threshold, "bias_ma": source.operating_current}
    elif isinstance(source, RateEquationLaser):
        figures = {"threshold_ma": source.threshold, "bias_ma": source.bias}
    power = float(source.power(np.zeros(1))[0])
    figures |= {"launched_mw": power, "received_mw": link.received_power}
    return {key: 1e3 * value for key, value in figures.items()}
