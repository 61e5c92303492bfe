"""One model fitted to one capture, and the folder that keeps finished ones."""

import hashlib
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pydantic

from unbend.files import write_text
from unbend.graph.kernel import compiled
from unbend.learning.fitting import fit
from unbend.learning.result import Result
from unbend.learning.selection.candidates import Choice
from unbend.measure.blocks import decibels, energy
from unbend.models.structure import Structure, lags
from unbend.signals import Capture
from unbend.studies.workers import code_version

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Variant:
    """A family to search within a budget, or a given structure."""

    model: str | Structure
    budget: int | None = None

    @property
    def family(self) -> str:
        return self.model if isinstance(self.model, str) else self.model.family

    @property
    def taps(self) -> int | None:
        taps = getattr(self.model, "taps", None)
        return None if taps is None else len(lags(taps))

    def __str__(self) -> str:
        return f"{self.model} within {self.budget}" if self.budget else str(self.model)


@dataclass(frozen=True)
class Figures:
    """What one trial reached.

    Args:
        nmse_db: On the held-out test part, as in `Result.metrics`.
        nmse_before_db: The same of a plain gain.
        evm_percent: Of the output with the model. A predistorter's is predicted.
        aclr_db: Likewise, on the worse side, where the capture supports one.
        input_level_db: The input's mean power, in its own units.
        seconds: Processor time of the search and training.
    """

    structure: str
    parameters: int
    operations: int
    nmse_db: float
    validation_nmse_db: float
    score_db: float
    nmse_before_db: float
    evm_percent: float
    aclr_db: float | None
    input_level_db: float
    seconds: float


def timed_fit(capture: Capture, model: Choice, **options: Any) -> tuple[Result, float]:
    """`fit`, and the processor time that it took after aligning."""
    compiled()  # A process's first fit would otherwise pay for the kernel.
    times = []
    result = fit(capture, model, progress=lambda *_: times.append(time.process_time()), **options)
    return result, times[-1] - times[1]


def run_trial(capture: Capture, variant: Variant, **options: Any) -> tuple[Figures, str]:
    """A trial's figures and the text of its model file, for a worker to send back."""
    result, seconds = timed_fit(capture, variant.model, budget=variant.budget, **options)
    metrics, output = result.metrics, result.metrics["signals"][-1]
    sides = (output["aclr_lower_db"], output["aclr_upper_db"])
    figures = Figures(
        metrics["structure"],
        metrics["parameters"],
        result.model.cost.operations,
        metrics["nmse_db"],
        metrics["validation_nmse_db"],
        metrics["score_db"],
        metrics["nmse_before_db"],
        output["evm_percent"],
        max((side for side in sides if side is not None), default=None),
        decibels(energy(capture.x) / len(capture.x)),
        seconds,
    )
    with tempfile.TemporaryDirectory() as folder:
        result.model.save(path := Path(folder, "model.json"))
        return figures, path.read_text("utf-8")


def fingerprint(capture: Capture) -> str:
    """A digest of a capture's samples, rates and channel."""
    digest = hashlib.sha256()
    for samples in (capture.x, capture.y):
        digest.update(np.ascontiguousarray(samples).data)
    shapes = (capture.x.dtype, len(capture.x), capture.y.dtype)
    return key(
        digest.hexdigest(), shapes, capture.sample_rate, capture.output_rate, capture.channel
    )


def key(*settings: object) -> str:
    """A name for the result that this version of the library gives with `settings`."""
    return hashlib.sha256(repr((code_version(), settings)).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Store:
    """Results as JSON files, named by their keys."""

    folder: Path

    def model(self, name: str) -> Path:
        return self.folder / f"{name}.model.json"

    def get(self, name: str, kind: type[Kept]) -> Kept | None:
        """What was kept under `name`. A missing or damaged file is work still to do."""
        try:
            return _adapter(kind).validate_json((self.folder / f"{name}.json").read_bytes())
        except (OSError, pydantic.ValidationError):
            return None

    def put(self, name: str, result: object) -> None:
        text = _adapter(type(result)).dump_json(result, indent=1).decode()
        write_text(self.folder / f"{name}.json", text)


_adapter: Callable[[type], pydantic.TypeAdapter[Any]] = cache(pydantic.TypeAdapter)
