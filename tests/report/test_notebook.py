"""The example notebook, in a real kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient


def test_the_example_notebook_runs_and_shows_tables_and_figures(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/notebook.ipynb", 4)
    NotebookClient(notebook, startup_timeout=300).execute(cwd=tmp_path)
    shown = {
        cell.source.splitlines()[-1]: cell.outputs[-1].data
        for cell in notebook.cells
        if cell.get("outputs")
    }
    assert "16,384 complex" in shown["capture"]["text/html"]
    assert "40 coefficients" in shown["result"]["text/html"]
    assert len(shown["result"]["text/plain"]) < 120
    traces = shown['result.plot("spectrum")']["application/vnd.plotly.v1+json"]["data"]
    assert traces[0]["name"] == "Device alone (measured)"
    assert float([*shown.values()][-1]["text/plain"]) < -45
    assert (tmp_path / "report.html").exists()
