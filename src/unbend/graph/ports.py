"""A program's named inputs and outputs, and how their samples are laid out.

An array has time along its last axis and a row for each port; that of a single port may be
one-dimensional. It is complex if any port is. A *lane* is one real value per sample: a real port
has one, and a complex port two, I and then Q. Lanes are numbered through all ports in order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from unbend.errors import UnbendError
from unbend.signals import Samples, as_samples


class State(NamedTuple):
    """The input's power, followed up within 2 ** `attack` samples and down in 2 ** `release`."""

    attack: int
    release: int

    @property
    def holds_peaks(self) -> bool:
        return self.attack < self.release

    def __str__(self) -> str:
        slow = 2**self.release
        return f"peak({2**self.attack},{slow})" if self.holds_peaks else f"mean({slow})"


class Port(NamedTuple):
    """An input with a `state` comes last, and is worked out from the others (`graph/states.py`)."""

    name: str
    is_complex: bool
    state: State | None = None


Ports = tuple[Port, ...]


def external(ports: Ports) -> Ports:
    """Those whose samples the user gives."""
    return tuple(port for port in ports if not port.state)


def lanes(ports: Ports) -> list[tuple[int, int]]:
    """For each lane the row of its port, and 0 for I or 1 for Q."""
    return [(row, part) for row, port in enumerate(ports) for part in range(1 + port.is_complex)]


def single_precision(ports: Ports) -> type:
    return np.complex64 if any(port.is_complex for port in ports) else np.float32


def stacked(rows: Sequence[Samples] | Samples) -> Samples:
    """The array of these ports' samples."""
    return rows[0] if len(rows) == 1 else np.asarray(rows)


def admitted(x: ArrayLike, ports: Ports) -> Samples:
    """A user's samples as the array of `ports`, or a refusal."""
    rows: Sequence[ArrayLike] = [x] if len(ports) == 1 else x  # type: ignore[assignment]
    if len(rows) != len(ports) or len({np.size(row) for row in rows}) > 1:
        raise UnbendError(f"The model takes {len(ports)} equally long signals. Pass one per port.")
    samples = stacked([as_samples(row) for row in rows])
    if np.iscomplexobj(samples) and single_precision(ports) is np.float32:
        raise UnbendError(
            "The signal is complex, but the model was learned on real samples. "
            "Pass real samples, or fit a model on complex ones."
        )
    return samples


def to_lanes(x: Samples, ports: Ports) -> Samples:
    """A row for each sample of `x`, with a column for each lane."""
    parts = np.atleast_2d(x.real), np.atleast_2d(x.imag)
    return np.stack([parts[part][row] for row, part in lanes(ports)]).T


def excerpt(x: Samples, start: int, stop: int) -> Samples:
    """The samples from `start` up to `stop`, with zeros beyond both ends of `x`."""
    inside = x[..., max(start, 0) : max(stop, 0)]
    if inside.shape[-1] == stop - start:
        return inside
    padded = np.zeros((*x.shape[:-1], stop - start), x.dtype)
    padded[..., max(-start, 0) :][..., : inside.shape[-1]] = inside
    return padded
