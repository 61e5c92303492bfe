"""The radio-over-fiber experiments as tables and plots, beside the published figures."""

from pathlib import Path

import numpy as np

from unbend.files import write_text
from unbend.plants.transmitters import laser_current
from unbend.report.figure import Plot, spread
from unbend.report.page import write_page
from unbend.report.plots import constellation_plot, spectrum_plot
from unbend.report.table import Table
from unbend.report.terminal import as_json
from unbend.studies import rof_bench
from unbend.studies.rof import (
    DRIVES_DB,
    FLOORS_PERCENT,
    PUBLISHED,
    PUBLISHED_BY_NEURONS,
    Network,
    Point,
    Reproduction,
)

FILES = ("model.json", "metrics.json", "report.html")
_SOURCE = (
    "After Najarro and Kim, Nonlinear Compensation Using Artificial Neural Network in "
    "Radio-over-Fiber System, JICCE 16(1), 2018. The paper gives neither its laser's curve nor its "
    "noise, bandwidth or drive. Ours are substitutes, and every figure of ours is simulated."
)


def summary(result: Reproduction, curve_name: str = "built in") -> list[str | Table]:
    """The set-up and every table."""
    parts: list[str | Table] = [_SOURCE, _setup(result, curve_name), _headline(result)]
    if result.networks:
        parts += _networks(result.networks)
    if result.sweep:
        parts += _sweeps(result)
    return parts


def write(folder: Path, result: Reproduction, curve_name: str = "built in") -> None:
    """Write `FILES`: the compensator, the figures and the report."""
    model, metrics, report = (folder / name for name in FILES)
    parts, plots = summary(result, curve_name), _plots(result)
    write_page(report, "A neural compensator for radio over fiber", [*parts, *plots])
    write_text(metrics, as_json(result.figures))
    result.trial.fit.model.save(model)


def _setup(result: Reproduction, curve_name: str) -> Table:
    bench, figures = result.bench, result.figures
    symbols = bench.uncompensated.sent.shape[1]
    signal = (
        f"{bench.setup.channels} x {rof_bench.CHANNEL_WIDTH / 1e6:g} MHz of OFDM, "
        f"{rof_bench.SUBCARRIERS} subcarriers, {rof_bench.QAM_ORDER}-QAM, real samples at "
        f"{figures['carrier'] / 1e9:.4g} GHz"
    )
    top = figures["carrier"] + bench.scoring.waveform.channel.bandwidth / 2
    rate = figures["sample_rate"]
    origin = "calibrated to the paper's uncompensated EVM" if figures["calibrated"] else "as given"
    rows = {
        "Signal": signal,
        "Sample rate": f"{rate / 1e9:g} GS/s, so no harmonic below number {int(rate / top)} "
        "aliases into the band",
        "Laser": f"curve {curve_name}, threshold {bench.laser.curve.threshold * 1e3:.3g} mA, "
        f"bias {figures['bias_ma']:.3g} mA",
        "Drive": f"RMS depth {figures['depth']:.3f}, {origin}",
        "Photodiode": "AC-coupled and flat, with white noise for an EVM floor of "
        f"{figures['floor_percent']:g} %",
        "Training": f"{bench.setup.training_length:,} samples, by Levenberg-Marquardt",
        "EVM": "RMS error over the RMS of the symbols sent, after one gain and delay for each "
        f"channel, on {symbols} fresh OFDM symbols with fresh noise",
    }
    return Table("Set-up", (), list(rows.items()))


def _headline(result: Reproduction) -> Table:
    figures = result.figures
    names = {
        "before_percent": "EVM without the compensator, %",
        "after_percent": "EVM with the 1-3-1 compensator, %",
        "steps": "Training steps (the paper: epochs)",
        "seconds": "Training time once compiled, s",
    }
    methods = figures["plain"], figures
    rows = [
        (name, f"{PUBLISHED[key]:g}", *(f"{method[key]:.4g}" for method in methods))
        for key, name in names.items()
    ]
    for n, before in enumerate(figures["channels_before_percent"]):
        if result.bench.setup.channels > 1:
            changes = (f"{before:.2f} to {m['channels_after_percent'][n]:.2f}" for m in methods)
            rows.append((f"EVM of channel {n + 1}, %", "", *changes))
    note = (
        "The paper's method counts the error at all frequencies. The compensator that is saved and "
        "drawn counts it in the band."
    )
    title = "The paper's table 2" + ", with our drive calibrated to it" * figures["calibrated"]
    return Table(title, ("", "Published", "Its method", "In band"), rows, note)


def _networks(networks: tuple[Network, ...]) -> list[Table]:
    def ours(network: Network) -> tuple[str, ...]:
        plain = f"{network.evm_percent:.3f}", f"{network.nmse_db:.1f}", str(network.steps)
        return *plain, f"{network.in_band_evm_percent:.3f}"

    columns = ("Our EVM, %", "Our NMSE, dB", "Steps", "EVM if trained in band, %")
    neurons = [
        (str(n.hidden[0]), *map(str, PUBLISHED_BY_NEURONS[n.hidden[0]]), *ours(n))
        for n in networks
        if len(n.hidden) == 1
    ]
    layers = [
        (
            str(len(n.hidden)),
            "about equal" if n.hidden[1:] else str(PUBLISHED["after_percent"]),
            *ours(n),
        )
        for n in networks
        if n.hidden[0] == 3
    ]
    return [
        Table(
            "The paper's table 1",
            ("Neurons", "Published MSE", "Published EVM, %", *columns),
            neurons,
            "The published MSE is a training error in unstated units. Our NMSE is on fresh "
            "symbols, and counts the noise at all frequencies.",
        ),
        Table("Hidden layers of three neurons", ("Layers", "Published EVM, %", *columns), layers),
    ]


def _sweeps(result: Reproduction) -> list[Table]:
    claim = PUBLISHED["after_percent"] / PUBLISHED["before_percent"]

    def change(point: Point) -> str:
        before, after = point.before_percent, point.after_percent
        if point.refusal:
            return f"{before:.2f}/-"
        return f"{before:.2f}/{after:.2f}" + "*" * (after <= claim * before)

    cells = {(point.drive_db, point.floor_percent): change(point) for point in result.sweep}
    drives = [
        (f"{db:+g}", *(cells.get((db, floor), "off curve") for floor in FLOORS_PERCENT))
        for db in DRIVES_DB
    ]
    biases = [(f"{p.bias_ma:.3g}", f"{p.depth:.3f}", change(p)) for p in result.biases]
    note = f"* The EVM falls by the paper's {100 * (1 - claim):.0f} % or more."
    if any(point.refusal for point in result.sweep + result.biases):
        note += " A dash: fit refused the capture, and metrics.json says why."
    return [
        Table(
            "Where its method meets the claim: EVM in % without/with, by drive and noise floor",
            ("dB", *(f"{floor:g} %" for floor in FLOORS_PERCENT)),
            drives,
            f"{note} Drive and floor refer to the drive above; the noise is fixed down a column.",
        ),
        Table(
            "Its method at other biases, each calibrated afresh",
            ("Bias, mA", "RMS depth", "EVM, % without/with"),
            biases,
        ),
    ]


def _plots(result: Reproduction) -> list[Plot]:
    bench, trial = result.bench, result.trial
    symbols = {"(a) Without": bench.uncompensated, "(b) With the compensator": trial.symbols}
    traces = {"Received": bench.received, "Compensated": trial.output}
    published = f"{PUBLISHED['before_percent']} % and {PUBLISHED['after_percent']} %"
    plots = [
        constellation_plot(symbols, f"Our figure 4. The paper's has {published}."),
        _curve_plot(result),
        _compensator_plot(result),
        spectrum_plot(
            traces,
            rof_bench.SAMPLE_RATE,
            None,
            "The compensator works on the whole waveform, harmonics included.",
        ),
    ]
    if result.networks:
        plots.append(_neuron_plot(result))
    if result.sweep:
        plots.append(_sweep_plot(result))
    return plots


def _curve_plot(result: Reproduction) -> Plot:
    laser, drive = result.bench.laser, result.bench.scoring.drive
    caption = "The laser. What it clips or turns over, no compensator can restore."
    plot, bias = Plot("Current (mA)", "Optical power (mW)", caption), laser.operating_current
    plot.line(1e3 * laser.curve.current, 1e3 * laser.curve.power, "Curve")
    for swing, label in ((np.abs(drive).max(), "Peak swing"), (1.0, "RMS swing")):
        ends = laser_current(np.array([-swing, swing]), bias, laser.depth, laser.curve.threshold)
        plot.shade(1e3 * ends[0], 1e3 * ends[1], label, 0.1 if swing > 1 else 0.25)
    plot.mark(1e3 * bias, "Bias")
    return plot


def _compensator_plot(result: Reproduction) -> Plot:
    caption = "What three neurons learned: the laser's inverse."
    plot = Plot("Photocurrent about its mean (mA)", "Sent (RMS 1)", caption)
    received = result.bench.received
    plot.dots(1e3 * received, result.bench.scoring.drive, "Fresh samples")
    order = np.argsort(received)[spread(len(received))]
    plot.line(1e3 * received[order], result.trial.output[order], "Compensator")
    return plot


def _neuron_plot(result: Reproduction) -> Plot:
    plot = Plot("Hidden neurons", "EVM (%)", "The paper's table 1.", counted=True)
    ours = {n.hidden[0]: n for n in result.networks if len(n.hidden) == 1}
    plot.points(list(ours), [n.evm_percent for n in ours.values()], "The paper's method")
    plot.points(list(ours), [n.in_band_evm_percent for n in ours.values()], "In band")
    plot.points(list(ours), [PUBLISHED_BY_NEURONS[n][1] for n in ours], "Published")
    plot.level(result.figures["before_percent"], "No compensator")
    return plot


def _sweep_plot(result: Reproduction) -> Plot:
    caption = "The paper's claim holds below the dashed line."
    plot = Plot("Drive (dB)", "EVM with over EVM without", caption)
    for floor in FLOORS_PERCENT:
        points = [point for point in result.sweep if point.floor_percent == floor]
        ratios = [point.after_percent / point.before_percent for point in points]
        plot.points([point.drive_db for point in points], ratios, f"Floor {floor:g} %")
    plot.level(PUBLISHED["after_percent"] / PUBLISHED["before_percent"], "Published", "limit")
    return plot
