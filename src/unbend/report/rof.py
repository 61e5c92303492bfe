"""The radio-over-fiber experiments as tables and plots, beside the published figures."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from unbend.files import write_text
from unbend.plants.transmitters import laser_current
from unbend.report.page import Plot, new_figure, write_page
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
        Plot(constellation_plot(symbols), f"Our figure 4. The paper's has {published}."),
        _curve_plot(result),
        _compensator_plot(result),
        Plot(
            spectrum_plot(traces, rof_bench.SAMPLE_RATE),
            "The compensator works on the whole waveform, harmonics included.",
        ),
    ]
    if result.networks:
        plots.append(_neuron_plot(result))
    if result.sweep:
        plots.append(_sweep_plot(result))
    return plots


def _panel(xlabel: str, ylabel: str) -> Axes:
    axes = new_figure().add_subplot(xlabel=xlabel, ylabel=ylabel)
    axes.grid(alpha=0.3)
    return axes


def _finished(axes: Axes, caption: str) -> Plot:
    axes.legend(fontsize=8)
    figure = axes.get_figure(root=True)
    assert figure is not None
    return Plot(figure, caption)


def _curve_plot(result: Reproduction) -> Plot:
    laser, drive = result.bench.laser, result.bench.scoring.drive
    axes, bias = _panel("Current (mA)", "Optical power (mW)"), laser.operating_current
    axes.plot(1e3 * laser.curve.current, 1e3 * laser.curve.power, label="Curve")
    for swing, label in ((np.abs(drive).max(), "Peak swing"), (1.0, "RMS swing")):
        ends = laser_current(np.array([-swing, swing]), bias, laser.depth, laser.curve.threshold)
        axes.axvspan(*1e3 * ends, color="C1", alpha=0.1 if swing > 1 else 0.25, lw=0, label=label)
    axes.axvline(1e3 * bias, color="C1", label="Bias")
    return _finished(axes, "The laser. What it clips or turns over, no compensator can restore.")


def _compensator_plot(result: Reproduction) -> Plot:
    bench, axes = result.bench, _panel("Photocurrent about its mean (mA)", "Sent (RMS 1)")
    received, sent = bench.received, bench.scoring.drive
    axes.plot(
        1e3 * received[::37], sent[::37], ".", ms=2, alpha=0.4, mew=0, label="Fresh samples (dots)"
    )
    order = np.argsort(received)
    axes.plot(1e3 * received[order], result.trial.output[order], label="Compensator")
    return _finished(axes, "What three neurons learned: the laser's inverse.")


def _neuron_plot(result: Reproduction) -> Plot:
    axes = _panel("Hidden neurons", "EVM (%)")
    ours = {n.hidden[0]: n for n in result.networks if len(n.hidden) == 1}
    axes.plot(list(ours), [n.evm_percent for n in ours.values()], "o-", label="The paper's method")
    axes.plot(list(ours), [n.in_band_evm_percent for n in ours.values()], "^-", label="In band")
    axes.plot(list(ours), [PUBLISHED_BY_NEURONS[n][1] for n in ours], "s--", label="Published")
    axes.axhline(result.figures["before_percent"], color="0.4", ls=":", label="No compensator")
    axes.set(ylim=(0, None), xticks=list(ours))
    return _finished(axes, "The paper's table 1.")


def _sweep_plot(result: Reproduction) -> Plot:
    axes = _panel("Drive (dB)", "EVM with over EVM without")
    for floor in FLOORS_PERCENT:
        points = [point for point in result.sweep if point.floor_percent == floor]
        ratios = [point.after_percent / point.before_percent for point in points]
        axes.plot([point.drive_db for point in points], ratios, "o-", label=f"Floor {floor:g} %")
    claim = PUBLISHED["after_percent"] / PUBLISHED["before_percent"]
    axes.axhline(claim, color="0.3", ls="--", label="Published")
    return _finished(axes, "The paper's claim holds below the dashed line.")
