import os
import shutil
import subprocess
from dataclasses import dataclass, fields, replace
from pathlib import Path

import pytest
from hypothesis import settings

from unbend.cli import main

# Tests run side by side, and BLAS threads would only take turns with them. NumPy is not loaded yet.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

_PACED = "test_a_faster_or_a_smaller_core_gives_the_plain_cores_bits"

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_itemcollected(item):
    """The largest families' cores take longest to simulate. CI has them at the plain pace only."""
    largest = ("cascade", "filters", "agmpnn", "spline")
    if item.name.startswith(tuple(f"{_PACED}[{family}-" for family in largest)):
        item.add_marker("exhaustive")


@pytest.fixture(scope="session")
def data():
    """The folder of measured recordings beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the measured recordings (../shared/data) are absent")
    return folder


@pytest.fixture(scope="session")
def changed():
    """A model with other values for any fields of its parts, such as `peak` or `coefficients`."""

    def changed(model, **values):
        for name in ("network", "scaling", "conditions"):
            part = getattr(model, name)
            own = {f.name: values.pop(f.name) for f in fields(part) if f.name in values}
            model = replace(model, **{name: replace(part, **own)})
        return replace(model, **values)

    return changed


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys):
    """Run the `unbend` command in this process."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def make():
    """Run make in a folder, skipping the test if one of the tools that it needs is absent."""

    def make(folder, *arguments, needs):
        for tool in ("make", *needs):
            if not shutil.which(tool):
                absent = pytest.fail if os.getenv("UNBEND_REQUIRE_TOOLS") else pytest.skip
                absent(f"{tool} is not installed")
        return subprocess.run(
            ["make", "-sC", folder, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return make
