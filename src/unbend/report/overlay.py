"""The spectra of several reports in one plot."""

import html
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from unbend.report.figure import Plot
from unbend.report.page import read_plots
from unbend.report.plots import DENSITY, HERTZ


def overlay(reports: Mapping[str, Path]) -> Plot | None:
    """Each report's last spectrum, and its others hidden. None if no report has a spectrum.

    All are on the first one's frequency axis, so one without a sample rate may be left out.
    """
    plot, unit, left_out = None, "", []
    for name, path in reports.items():
        spectra = (p for p in read_plots(path) if p["layout"]["yaxis"]["title"]["text"] == DENSITY)
        own = (found := next(spectra, None)) and found["layout"]["xaxis"]["title"]["text"]
        if found is None or (plot and own != unit and not {own, unit} <= HERTZ.keys()):
            left_out.append(name)
            continue
        if plot is None:
            caption = "Output spectra. Click a name in the legend to show or hide its trace."
            plot, unit = Plot(str(own), DENSITY, caption, height=520), str(own)
        traces = [t for t in found["data"] if "visible" not in t and t["line"]["dash"] == "solid"]
        for trace in traces:
            frequency = np.array(trace["x"]) * HERTZ.get(str(own), 1) / HERTZ.get(unit, 1)
            shown = trace is traces[-1] or len(plot.traces) == 0 or "legendonly"
            plot.line(
                frequency, trace["y"], f"{name}: {html.unescape(trace['name'])}", visible=shown
            )
        low, high = found["layout"]["yaxis"]["range"]
        plot.y_range = min(low, (plot.y_range or (0,))[0]), high
    if plot:
        ends = [x for trace in plot.traces for x in (trace["x"][0], trace["x"][-1])]
        plot.x_range = min(ends), max(ends)
    if plot and left_out:
        plot.caption += f" No spectrum on this axis: {', '.join(left_out)}."
    return plot
