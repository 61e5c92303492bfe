"""A figure as data, which Plotly draws alike in a report, in a notebook and on the local page."""

import html
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MOST_DOTS = 3000
"""In one trace. Each dot is an element of the page, and many more make zooming sluggish."""

# Okabe and Ito's colours stay apart under every colour blindness, and the symbols in grey print.
_COLOURS = ("#e69f00", "#0072b2", "#222222", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star", "cross")
_GREY, _LIMIT, _GRID = "#5b6470", "#a3001b", "#e3e7ec"
_SYMBOLS_ON_A_LINE = 9

Style = int | Literal["guide", "limit"] | None
"""A number gives the same colour and symbol in every figure. By default, the next unused one."""
Range = tuple[float, float] | None


@dataclass(eq=False)
class Plot:
    """One pair of axes, with a caption that says where its data came from.

    Every name is shown as text, never as markup. NaN leaves a gap in a line.

    Args:
        equal: Whether a unit is as long on one axis as on the other.
        counted: Whether x is a count, so that no tick belongs between whole numbers.
    """

    xlabel: str
    ylabel: str
    caption: str = ""
    _: KW_ONLY
    log_x: bool = False
    log_y: bool = False
    x_range: Range = None
    y_range: Range = None
    equal: bool = False
    counted: bool = False
    height: int = 380
    traces: list[dict[str, Any]] = field(default_factory=list, repr=False)
    shapes: list[dict[str, Any]] = field(default_factory=list, repr=False)

    def line(
        self, x: ArrayLike, y: ArrayLike, name: str = "", style: Style = None, **more: Any
    ) -> None:
        """A curve, with a few symbols along it. `more` holds attributes of Plotly's scatter."""
        colour, symbol = self._look(style)
        dash = {"guide": "dot", "limit": "dash"}.get(str(style), "solid")
        trace = {
            "mode": "lines+markers" if name and dash == "solid" else "lines",
            "line": {"color": colour, "width": 1.5, "dash": dash},
            "marker": {"symbol": symbol, "size": 7, "maxdisplayed": _SYMBOLS_ON_A_LINE},
        }
        self._add(x, y, name, trace, more)

    def points(
        self,
        x: ArrayLike,
        y: ArrayLike,
        name: str = "",
        style: Style = None,
        joined: bool = True,
        **more: Any,
    ) -> None:
        """A few values, each with its symbol."""
        colour, symbol = self._look(style)
        trace = {
            "mode": "lines+markers" if joined else "markers",
            "line": {"color": colour, "width": 1.5},
            "marker": {"color": colour, "symbol": symbol, "size": 8},
        }
        self._add(x, y, name, trace, more)

    def dots(self, x: ArrayLike, y: ArrayLike, name: str = "", style: Style = None) -> None:
        """A cloud of samples, of which an even spread is drawn if they are many."""
        x, y = np.asarray(x), np.asarray(y)
        shown = spread(len(x))
        self.points(x[shown], y[shown], name, style, False, marker={"size": 3.5, "opacity": 0.55})

    def level(self, y: float, name: str, style: Style = "guide") -> None:
        """A horizontal line from edge to edge."""
        self._rule(name, style, xref="paper", x0=0, x1=1, y0=float(y), y1=float(y))

    def mark(self, x: float, name: str, style: Style = "guide") -> None:
        """A vertical line from edge to edge."""
        self._rule(name, style, yref="paper", y0=0, y1=1, x0=float(x), x1=float(x))

    def shade(self, low: float, high: float, name: str = "", opacity: float = 0.12) -> None:
        """A grey band between two values of x."""
        band = {"type": "rect", "x0": float(low), "x1": float(high), "y0": 0, "y1": 1}
        look = {"fillcolor": _GREY, "opacity": opacity, "line": {"width": 0}, "layer": "below"}
        self.shapes.append(band | look | {"yref": "paper"} | _named(name))

    def grid(self, x: ArrayLike, y: ArrayLike, values: ArrayLike, unit: str, span: Range) -> None:
        """A map of `values`, a row for each y, whose shades run over `span`."""
        low, high = span or (None, None)
        self.traces.append(
            {"type": "heatmap", "x": _plain(x), "y": _plain(y), "zmin": low, "zmax": high}
            | {"z": [*map(_plain, np.asarray(values))], "texttemplate": "%{z:.1f}"}
            | {"colorscale": "Cividis", "reversescale": True, "name": _text(unit)}
            | {"colorbar": {"title": {"text": _text(unit), "side": "right"}, "thickness": 14}}
        )

    def spec(self) -> dict[str, Any]:
        """The figure in Plotly's JSON schema."""
        x = _axis(self.xlabel, self.log_x, self.x_range)
        y = _axis(self.ylabel, self.log_y, self.y_range)
        if self.counted:
            x |= {"tickformat": "d", "tick0": 0, "dtick": self._whole_step()}
        if self.equal:
            y |= {"scaleanchor": "x"}
        if any(isinstance(value, str) for trace in self.traces for value in trace["y"][:1]):
            y |= {"type": "category", "autorange": "reversed"}
        layout = {
            "xaxis": x,
            "yaxis": y,
            "shapes": self.shapes,
            "height": self.height,
            "showlegend": True,
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "top", "yref": "container"}
            | {"itemsizing": "constant", "font": {"size": 11}},
            "margin": {"l": 56, "r": 30, "t": 16, "b": 44},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1c2430"},
            "plot_bgcolor": "white",
            "modebar": {"orientation": "v"},
            "hoverlabel": {"namelength": -1},
        }
        return {"data": self.traces, "layout": layout}

    def figure(self) -> "Figure":
        """A Plotly figure, which shows itself in a notebook."""
        from plotly.graph_objects import Figure

        return Figure(self.spec())

    def _look(self, style: Style) -> tuple[str, str]:
        if isinstance(style, str):
            return {"guide": _GREY, "limit": _LIMIT}[style], "cross-thin-open"
        number = sum(trace["showlegend"] for trace in self.traces) if style is None else style
        return _COLOURS[number % len(_COLOURS)], _SYMBOLS[number % len(_SYMBOLS)]

    def _add(
        self, x: ArrayLike, y: ArrayLike, name: str, trace: dict[str, Any], more: dict[str, Any]
    ) -> None:
        merged = {
            key: trace.get(key, {}) | v if isinstance(v, dict) else v for key, v in more.items()
        }
        values = {"type": "scatter", "x": _plain(x), "y": _plain(y)}
        self.traces.append(values | _named(name) | trace | merged)

    def _rule(self, name: str, style: Style, **ends: Any) -> None:
        line = {"color": self._look(style)[0], "width": 1.5}
        line["dash"] = "dash" if style == "limit" else "dot"
        self.shapes.append({"type": "line", "line": line, **ends} | _named(name))

    def _whole_step(self) -> int | None:
        """1 where Plotly's own ticks would fall between whole numbers."""
        values = [value for trace in self.traces for value in trace["x"] if value is not None]
        return 1 if values and max(values) - min(values) < 10 else None


def spread(count: int, most: int = MOST_DOTS) -> Any:
    """Evenly spread indices. Rounding keeps them from falling in step with a signal's period."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def _axis(label: str, log: bool, span: Range) -> dict[str, Any]:
    axis: dict[str, Any] = {"title": {"text": _text(label), "standoff": 8}, "automargin": True}
    axis |= {"gridcolor": _GRID, "zeroline": False, "showline": True, "linecolor": _GREY}
    axis |= {"hoverformat": ".5~g", "exponentformat": "power", "minexponent": 8}
    if log:
        # Ticks at 1, 2 and 5, or at whole decades where those are many.
        step = 1 if span and span[1] > 300 * span[0] else "D2"
        axis |= {"type": "log", "dtick": step, "tickformat": "~g", "minorloglabels": "complete"}
    if span:
        axis["range"] = _plain(np.log10(span) if log else span)
    return axis


def _named(name: str) -> dict[str, Any]:
    return {"name": _text(name), "showlegend": bool(name)}


def _text(text: str) -> str:
    """Plotly reads some HTML tags, links among them, and a notebook reads $ as mathematics."""
    return html.escape(text, quote=False).replace("$", "&#36;")


def _plain(values: ArrayLike) -> list[Any]:
    """For JSON: names as text, and numbers to a millionth of their span, with None for a gap."""
    array = np.asarray(values)
    if array.dtype.kind == "U":
        return [*map(_text, array.tolist())]
    array = array.astype(float)
    known = array[np.isfinite(array)]
    extent = np.ptp(known) if known.size else 0
    digits = 6 + (int(np.log10(max(np.abs(known).max() / extent, 1))) if extent else 0)
    return [float(f"{v:.{digits}g}") if abs(v) < np.inf else None for v in array.tolist()]
