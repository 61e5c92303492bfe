"""The plots of a fitted model's report."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter

from unbend.learning.result import Evidence, Result
from unbend.report.page import Plot
from unbend.report.plots import labelled, new_axes, spectrum_plot
from unbend.signals import Samples

_MOST_POINTS, _BINS, _FEWEST_IN_BIN = 6000, 16, 5


def plots(result: Result) -> Iterator[Plot]:
    """Every plot that suits the model's role and family."""
    model, evidence = result.model, result.evidence
    traces = {f"{trace.name} ({trace.basis})": trace.samples for trace in evidence.traces}
    predicted = any(trace.basis == "predicted" for trace in evidence.traces)
    caveat = " What is predicted comes from our own model of the device." * predicted
    spectra = spectrum_plot(traces, model.sample_rate, model.channel)
    yield Plot(spectra, f"Output spectra.{caveat}")
    yield from _transfer(evidence, caveat)
    yield _error_by_amplitude(result)
    if weights := replace(model, receiver=None).attention(evidence.held_out.model_input):
        yield _attention(evidence.held_out.model_input, weights)
    if result.rounds:
        yield _rounds(result)
    if result.steps:
        yield _training(result)
    if len(result.trials) > 1:
        yield _trials(result)


def _transfer(evidence: Evidence, caveat: str) -> Iterator[Plot]:
    shown = slice(None, None, 1 + len(evidence.reference) // _MOST_POINTS)
    x, is_complex = evidence.reference[shown], np.iscomplexobj(evidence.reference)
    amplitude, phase = new_axes(), new_axes()
    for number in (0, len(evidence.traces) - 1):
        trace = evidence.traces[number]
        y = trace.samples[shown]
        label = f"{trace.name} ({trace.basis})"
        style: dict[str, Any] = {"label": label, "color": f"C{number}", "s": 3, "lw": 0}
        if is_complex:
            amplitude.scatter(np.abs(x), np.abs(y), **style)
            loud = np.abs(x) > 0.05 * np.abs(x).max()  # near zero, the phase is all noise
            phase.scatter(np.abs(x[loud]), np.angle((y * x.conj())[loud], deg=True), **style)
        else:
            amplitude.scatter(x, y, **style)
    kind = " amplitude" * is_complex
    amplitude.set(xlabel=f"Input{kind}", ylabel=f"Output{kind}")
    yield Plot(labelled(amplitude), f"{'AM/AM' if is_complex else 'Transfer curve'}.{caveat}")
    if is_complex:
        low, high = np.quantile(np.array(phase.collections[0].get_offsets())[:, 1], (0.005, 0.995))
        room = 0.2 * (high - low) + 1
        phase.set(xlabel="Input amplitude", ylabel="Phase shift (degrees)")
        phase.set(ylim=(min(low, 0) - room, max(high, 0) + room))
        yield Plot(labelled(phase), f"AM/PM.{caveat}")


def _by_amplitude(x: Samples, values: Samples) -> tuple[Samples, Samples]:
    """The mean of `values` in bins of |x| that hold enough samples."""
    amplitude = np.abs(x)
    index = np.minimum(amplitude / amplitude.max() * _BINS, _BINS - 1).astype(int)
    count = np.bincount(index)
    full = count >= _FEWEST_IN_BIN
    centre, mean = (np.bincount(index, v)[full] / count[full] for v in (amplitude, values))
    return centre, mean


def _error_by_amplitude(result: Result) -> Plot:
    evidence, axes = result.evidence.held_out, new_axes()
    power = np.mean(np.abs(evidence.target) ** 2)
    for label, estimate, color in (
        ("A plain gain", evidence.before, "C0"),
        ("The model", evidence.after, f"C{len(result.evidence.traces) - 1}"),
    ):
        centre, error = _by_amplitude(evidence.reference, np.abs(estimate - evidence.target) ** 2)
        axes.plot(
            centre, 10 * np.log10(error / power + 1e-15), "o-", ms=3, label=label, color=color
        )
    axes.set(xlabel="Input amplitude", ylabel="Error over the mean power (dB)")
    is_post_inverse = result.model.role == "predistorter" and evidence.basis == "held-out"
    what = "The post-inverse's error" if is_post_inverse else "Error"
    return Plot(labelled(axes), f"{what} by amplitude ({evidence.basis}).")


def _attention(x: Samples, weights: list[Samples]) -> Plot:
    axes = new_axes()
    for number, weight in enumerate(weights, start=1):
        centre, mean = _by_amplitude(x, weight)
        spread = np.sqrt(np.maximum(_by_amplitude(x, weight**2)[1] - mean**2, 0))
        axes.plot(centre, mean, label=f"Expert {number}")
        axes.fill_between(centre, mean - spread, mean + spread, alpha=0.2, lw=0)
    axes.set(xlabel="Input amplitude", ylabel="Weight", ylim=(0, 1))
    return Plot(
        labelled(axes),
        "Which expert the attention picks at which amplitude: the mean weight and one standard "
        "deviation, which the other taps cause (held-out).",
    )


def _counted_axes(xlabel: str, ylabel: str) -> Axes:
    axes = new_axes()
    axes.set(xlabel=xlabel, ylabel=ylabel)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return axes


def _rounds(result: Result) -> Plot:
    axes = _counted_axes("Measurement", "NMSE of the output (dB)")
    for purpose in dict.fromkeys(one.purpose for one in result.rounds):
        points = [(n, r.nmse_db) for n, r in enumerate(result.rounds, 1) if r.purpose == purpose]
        axes.plot(*zip(*points, strict=True), "o", label=purpose.capitalize())
    return Plot(labelled(axes), "Each round of the loop, over the whole signal (measured).")


def _training(result: Result) -> Plot:
    axes, history = _counted_axes("Step", "NMSE (dB)"), np.array(result.history)
    axes.plot(history, label=["Training part", "Validation part"])
    axes.set(ylim=(history.min() - 0.5, min(history.max(), history.min() + 15) + 0.5))
    return Plot(labelled(axes), "The training curve of the chosen model.")


def _trials(result: Result) -> Plot:
    axes = new_axes()
    for family in dict.fromkeys(trial.family for trial in result.trials):
        points = [(t.operations, t.validation_nmse_db) for t in result.trials if t.family == family]
        axes.plot(*zip(*points, strict=True), "o-", ms=4, label=family)
    axes.axvline(result.model.cost.operations, color="0.4", ls=":", label="Chosen")
    axes.set(xlabel="Operations per sample", ylabel="Error (dB)")
    axes.set_xscale("log", base=2)
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    return Plot(
        labelled(axes), "What the search found at each cost, by the error that it chose on."
    )
