"""The plots of a fitted model. Each is None where it does not suit the role or the family."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from unbend import measure
from unbend.errors import UnbendError
from unbend.learning.result import Result, Trace
from unbend.measure.blocks import energy
from unbend.measure.matching import matched
from unbend.measure.spec import ACLR, EVM, MASK
from unbend.report import plots as shared
from unbend.report.figure import Plot, spread
from unbend.report.spec import spec_plot
from unbend.signals import Samples

_BINS, _FEWEST_IN_BIN = 16, 5
_SAME_WAVEFORM_PERCENT = 10
"""A file's rounding leaves less EVM than this, and a stretch that is out of place far more."""


def plots(result: Result) -> Iterator[Plot]:
    """Every plot that suits the model."""
    return filter(None, (plot(result) for plot in PLOTS.values()))


def _label(trace: Trace) -> str:
    return f"{trace.name} ({trace.basis})"


def _caveat(result: Result) -> str:
    predicted = any(trace.basis == "predicted" for trace in result.evidence.traces)
    return " What is predicted comes from our own model of the device." * predicted


def _ends(result: Result) -> Iterator[tuple[int, Trace]]:
    """The output without the model and with it, each with the style that it has in the spectrum."""
    traces = result.evidence.traces
    return ((number, traces[number]) for number in (0, len(traces) - 1))


def _spectrum(result: Result) -> Plot:
    model, traces = result.model, result.evidence.traces
    spec = result.compliance.goal.spec if result.compliance else None
    return shared.spectrum_plot(
        {_label(trace): trace.samples for trace in traces},
        model.sample_rate,
        result.evidence.channel or model.channel,
        f"Output spectra.{_caveat(result)}",
        predicted=[_label(trace) for trace in traces if trace.basis == "predicted"],
        most_noise_db=result.metrics["nmse_db"],
        aclr_limit_db=spec.aclr_db if spec else None,
        second_channels=bool(spec and spec.second_channels),
    )


def _mask(result: Result) -> Plot | None:
    if result.compliance is None or (mask := (goal := result.compliance.goal).spec.mask) is None:
        return None
    output = result.evidence.traces[-1]
    found = measure.emissions(
        output.samples,
        goal.rate,
        result.evidence.channel or goal.channels[0],
        mask,
        goal.dbm_offset,
    )
    return shared.mask_plot(found, output.basis)


def _constellation(result: Result) -> Plot | None:
    waveform, x = result.waveform, result.evidence.reference
    if waveform is None or waveform.modulation is None:
        return None
    period = waveform.samples
    x = x[: period.size]
    start = int(abs(np.fft.ifft(np.fft.fft(period) * np.fft.fft(x, period.size).conj())).argmax())
    if measure.evm_percent(x, np.roll(period, -start)[: x.size]) > _SAME_WAVEFORM_PERCENT:
        return None
    try:
        found = {
            _label(trace): measure.demodulate(trace.samples[: x.size], waveform, start=start)
            for _, trace in _ends(result)
        }
    except UnbendError:  # The stretch holds no whole symbol.
        return None
    styles = [style for style, _ in _ends(result)]
    return shared.constellation_plot(found, f"Demodulated symbols.{_caveat(result)}", styles)


def _compression(result: Result, which: int) -> Plot | None:
    x = result.evidence.reference
    if not np.iscomplexobj(x):
        return None
    curves = {
        _label(trace): measure.compression(measure.transfer_curve(x, trace.samples))
        for _, trace in _ends(result)
    }
    return shared.gain_plots(curves, result.levels, [style for style, _ in _ends(result)])[which]


def _am_am(result: Result) -> Plot:
    x = result.evidence.reference
    is_complex = np.iscomplexobj(x)
    kind, name = (" amplitude", "AM/AM") if is_complex else ("", "Transfer curve")
    plot = Plot(f"Input{kind}", f"Output{kind}", f"{name}.{_caveat(result)}")
    for style, trace in _ends(result):
        pair = (abs(x), abs(trace.samples)) if is_complex else (x, trace.samples)
        plot.dots(pair[0], pair[1], _label(trace), style)
    return plot


def _am_pm(result: Result) -> Plot | None:
    x = result.evidence.reference
    if not np.iscomplexobj(x):
        return None
    plot = Plot("Input amplitude", "Phase shift (degrees)", f"AM/PM.{_caveat(result)}")
    loud = np.flatnonzero(abs(x) > 0.05 * abs(x).max())  # near zero, the phase is all noise
    loud = loud[spread(loud.size)]
    for style, trace in _ends(result):
        degrees = np.angle(trace.samples[loud] * x[loud].conj(), deg=True)
        plot.dots(abs(x[loud]), degrees, _label(trace), style)
        low, high = np.quantile(degrees, (0.005, 0.995))
        room = 0.2 * (high - low) + 1
        plot.y_range = plot.y_range or (min(low, 0) - room, max(high, 0) + room)
    return plot


def _ccdf(result: Result) -> Plot:
    evidence = result.evidence
    signals = {_label(trace): trace.samples for trace in evidence.traces}
    signals["Input"] = evidence.reference
    if evidence.drive is not None:
        signals["Drive"] = evidence.drive
    return shared.ccdf_plot(signals, "The distribution of the instantaneous power (CCDF).")


def _error_over_time(result: Result) -> Plot:
    evidence, x = result.evidence, result.evidence.reference
    caption = f"The output's error over time, after one gain.{_caveat(result)}"
    plot = Plot("Sample", "Error over the mean power (dB)", caption)
    errors = {_label(trace): matched(trace.samples, x) - x for trace in evidence.traces}
    return shared.level_plot(plot, errors, energy(x) / len(x))


def _by_amplitude(x: Samples, values: Samples) -> tuple[Samples, Samples]:
    """The mean of `values` in bins of |x| that hold enough samples."""
    amplitude = np.abs(x)
    index = np.minimum(amplitude / amplitude.max() * _BINS, _BINS - 1).astype(int)
    count = np.bincount(index)
    full = count >= _FEWEST_IN_BIN
    centre, mean = (np.bincount(index, v)[full] / count[full] for v in (amplitude, values))
    return centre, mean


def _error_by_amplitude(result: Result) -> Plot:
    held_out = result.evidence.held_out
    is_post_inverse = result.model.role == "predistorter" and held_out.basis == "held-out"
    what = "The post-inverse's error" if is_post_inverse else "Error"
    caption = f"{what} by amplitude ({held_out.basis})."
    plot = Plot("Input amplitude", "Error over the mean power (dB)", caption)
    power = np.mean(np.abs(held_out.target) ** 2)
    for label, estimate, style in (
        ("A plain gain", held_out.before, 0),
        ("The model", held_out.after, len(result.evidence.traces) - 1),
    ):
        centre, error = _by_amplitude(held_out.reference, np.abs(estimate - held_out.target) ** 2)
        plot.points(centre, 10 * np.log10(error / power + 1e-15), label, style)
    return plot


def _attention(result: Result) -> Plot | None:
    x = result.evidence.held_out.model_input
    if not (weights := replace(result.model, receiver=None, cfr=None).attention(x)):
        return None
    caption = (
        "Which expert the attention picks at which amplitude: the mean weight and one standard "
        "deviation, which the other taps cause (held-out)."
    )
    plot = Plot("Input amplitude", "Weight", caption, y_range=(0, 1))
    for number, weight in enumerate(weights, start=1):
        centre, mean = _by_amplitude(x, weight)
        deviation = np.sqrt(np.maximum(_by_amplitude(x, weight**2)[1] - mean**2, 0))
        bars = {"array": deviation.round(4).tolist(), "thickness": 1, "width": 2}
        plot.points(centre, mean, f"Expert {number}", error_y=bars)
    return plot


def _rounds(result: Result) -> Plot | None:
    if not result.rounds:
        return None
    caption = "Each round of the loop, over the whole signal (measured)."
    plot = Plot("Measurement", "NMSE of the output (dB)", caption, counted=True)
    for purpose in dict.fromkeys(one.purpose for one in result.rounds):
        points = [(n, r.nmse_db) for n, r in enumerate(result.rounds, 1) if r.purpose == purpose]
        x, y = zip(*points, strict=True)
        plot.points(x, y, purpose.capitalize(), joined=False)
    return plot


def _training(result: Result) -> Plot | None:
    if not result.steps:
        return None
    history = np.array(result.history)
    plot = Plot("Step", "NMSE (dB)", "The training curve of the chosen model.", counted=True)
    for label, curve in zip(("Training part", "Validation part"), history.T, strict=True):
        plot.line(np.arange(len(curve)), curve, label)
    plot.y_range = history.min() - 0.5, min(history.max(), history.min() + 15) + 0.5
    return plot


def _search(result: Result) -> Plot | None:
    if len(result.trials) < 2:
        return None
    caption = "What the search found at each cost, by the error that it chose on."
    plot = Plot("Operations per sample", "Error (dB)", caption, log_x=True)
    for family in dict.fromkeys(trial.family for trial in result.trials):
        points = [(t.operations, t.score_db) for t in result.trials if t.family == family]
        x, y = zip(*points, strict=True)
        plot.points(x, y, family)
    plot.mark(result.model.cost.operations, "Chosen")
    return plot


PLOTS: dict[str, Callable[[Result], Plot | None]] = {
    "spectrum": _spectrum,
    "mask": _mask,
    "aclr against power": partial(spec_plot, name=ACLR),
    "evm against power": partial(spec_plot, name=EVM),
    "mask against power": partial(spec_plot, name=MASK),
    "constellation": _constellation,
    "gain": partial(_compression, which=0),
    "phase": partial(_compression, which=1),
    "am/am": _am_am,
    "am/pm": _am_pm,
    "ccdf": _ccdf,
    "error over time": _error_over_time,
    "error by amplitude": _error_by_amplitude,
    "attention": _attention,
    "rounds": _rounds,
    "training": _training,
    "search": _search,
}
"""By the names that `Result.plot` takes, in the report's order."""
