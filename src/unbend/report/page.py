"""What a report is made of, and its form as one self-contained HTML page."""

import base64
import gzip
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

import jinja2

from unbend.errors import UnbendError
from unbend.files import PathLike, write_text
from unbend.report.figure import Plot
from unbend.report.origin import origin_table
from unbend.report.table import Table

TEMPLATES = Path(__file__).with_name("templates")


@dataclass(frozen=True)
class Verdict:
    """What a reviewer reads first.

    Args:
        state: None where no limit was set, so that nothing passes or fails.
        figures: Each a name, a value and what to hold it against.
        advice: What to do next, and then the command for it, if there is one.
    """

    state: Literal["pass", "fail", "unconfirmed"] | None
    reason: str
    figures: Sequence[tuple[str, str, str]]
    warnings: Sequence[str] = ()
    advice: Sequence[str] = ()

    @property
    def name(self) -> str:
        return (self.state or "no limits set").upper()


Part = str | Table | Plot | Verdict


def write_page(path: PathLike, title: str, parts: Sequence[Part]) -> None:
    """Write paragraphs, tables and plots, in order, as an HTML file that needs no other."""
    if Path(path).is_file() and Path(path).suffix.lower() not in (".html", ".htm"):
        raise UnbendError(f"{path} exists, and is no report. Name a file that ends in .html.")
    library = _packed_library() if any(isinstance(part, Plot) for part in parts) else None
    write_text(path, _render("page.html", [*parts, origin_table()], title=title, library=library))


def fragment(parts: Sequence[str | Table | Verdict]) -> str:
    """Paragraphs and tables as HTML for a notebook's cell."""
    return _render("fragment.html", parts)


def read_plots(path: PathLike) -> list[dict[str, Any]]:
    """The figures of a report, each as `Plot.spec` gave it."""
    text = Path(path).read_text("utf-8", "replace")
    return [*map(json.loads, re.findall('<script type="application/json">(.*?)</script>', text))]


def _render(template: str, parts: Sequence[Part], **values: object) -> str:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    groups = [(kind.__name__, [*group]) for kind, group in groupby(parts, type)]
    return environment.get_template(template).render(groups=groups, **values)


def plotly_script() -> str:
    from plotly.offline import get_plotlyjs

    return get_plotlyjs()


@cache
def _packed_library() -> str:
    """Plotly's script takes nearly 5 MB as it is, and 2 MB so."""
    return base64.b64encode(gzip.compress(plotly_script().encode(), 4, mtime=0)).decode()
