"""What a report is made of, and its form as one self-contained HTML page."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from unbend.errors import UnbendError
from unbend.files import PathLike, write_text
from unbend.report.table import Table


@dataclass(frozen=True)
class Plot:
    """A figure, with a caption that says where its data came from."""

    figure: Figure
    caption: str

    def png(self) -> str:
        """The figure as a base64 PNG."""
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", dpi=110)
        return base64.b64encode(buffer.getvalue()).decode()


def new_figure(width: float = 5.4, height: float = 3.6) -> Figure:
    """A figure that no pyplot state knows of. Two of the default width, in inches, fill a row."""
    return Figure(figsize=(width, height), layout="constrained")


def write_page(path: PathLike, title: str, parts: Sequence[str | Table | Plot]) -> None:
    """Write paragraphs, tables and plots, in order, as an HTML file that needs no other."""
    if Path(path).is_file() and Path(path).suffix.lower() not in (".html", ".htm"):
        raise UnbendError(f"{path} exists, and is no report. Name a file that ends in .html.")
    environment = jinja2.Environment(loader=jinja2.PackageLoader("unbend.report"), autoescape=True)
    write_text(path, environment.get_template("page.html").render(title=title, parts=parts))
