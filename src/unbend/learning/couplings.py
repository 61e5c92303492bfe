"""Which of a transmitter's ports act on each other."""

import numpy as np

from unbend.captures import Finding
from unbend.learning.records import Record
from unbend.learning.regression import solved
from unbend.measure.blocks import around_peak
from unbend.models.wiring import MOST_NEIGHBOURS
from unbend.options import PortKind
from unbend.signals import Samples

_WEAKEST_DB, _SIGMAS = -55.0, 4.0
"""A coupling counts if it is stronger than this, and so far above the scatter of its estimate."""
_ALIKE = 0.9
"""A correlation at which four fifths of one signal's power follow from the other."""


def neighbours(record: Record, kind: PortKind | None) -> tuple[tuple[int, ...], ...]:
    """For each port of the record's target, the other ports of its source that reach it."""
    ports = range(len(np.atleast_2d(record.target)))
    if kind != "array":
        return tuple(tuple(other for other in ports if other != port) for port in ports)
    # Every eighth sample is all but independent of the last.
    at = np.concatenate([span[::8] for span in record.training])[: 1 << 13]
    x, y = (rows[: len(ports), at].astype(complex) for rows in (record.source, record.target))
    power = np.mean(np.abs(x) ** 2, axis=1)
    for _ in range(2):  # the second time without each port's own distortion
        weights = solved(x, y)
        rest = y - weights @ x
        bent = [np.array([row * abs(row) ** k for k in (0, 1, 2, 4)]) for row in x]
        y = y - [solved(rows, one) @ rows for rows, one in zip(bent, rest, strict=True)]
    strength = np.abs(weights) ** 2 * power / power[:, None]
    np.fill_diagonal(strength, 0)
    scatter = np.mean(np.abs(rest) ** 2, axis=1) / power / len(at)
    least = np.maximum(_SIGMAS**2 * scatter, 10 ** (_WEAKEST_DB / 10))
    return tuple(
        tuple(sorted(int(n) for n in np.argsort(-row)[:MOST_NEIGHBOURS] if row[n] > floor))
        for row, floor in zip(strength, least, strict=True)
    )


def alike_findings(x: Samples, kind: PortKind | None) -> list[Finding]:
    """Inputs so alike that their effects cannot be told apart."""
    if kind is None:
        return []
    rows = x[:, around_peak(x, 1 << 13)]
    likeness = np.triu(np.abs(np.corrcoef(rows if kind == "array" else np.abs(rows))), 1)
    first, second = np.unravel_index(likeness.argmax(), likeness.shape)
    text = (
        f"Ports {first + 1} and {second + 1} carry nearly the same signal, so the model holds "
        "only for such signals. Learn it on independent ones."
    )
    return [Finding("alike", "warning", text)] * bool(likeness.max() > _ALIKE)
