"""What lets an object show itself. The views are in `report`, and load only when asked for."""

from typing import TYPE_CHECKING

from unbend.files import PathLike

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Shown:
    """Has a rich display in a notebook, plots and a report."""

    def plot(self, name: str | None = None) -> "Figure":
        """One Plotly figure, such as "spectrum". By default the first of the report."""
        from unbend.report.views import view

        return view(self).plot(name).figure()

    def report(self, path: PathLike, title: str | None = None) -> None:
        """Write the tables and all the plots as one HTML file, which opens offline."""
        from unbend.report.views import view

        view(self).write(path, title)

    def _repr_html_(self) -> str:
        from unbend.report.views import view

        return view(self).html()
