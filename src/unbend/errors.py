"""The one exception that Unbend raises on purpose, and the refusal of a number out of range."""

import math
from importlib.util import find_spec
from numbers import Integral, Real


class UnbendError(Exception):
    """A refusal. Its message names the cause and the remedy."""


def require_positive(value: object, name: str) -> None:
    """Refuse anything but a finite real number above zero."""
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise UnbendError(f"{name} must be a positive real number, not {value!r}.")


def whole_number(value: object, name: str, most: int, least: int = 1) -> int:
    """A whole number within its range."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    raise UnbendError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def require_extra(module: str, extra: str, need: str) -> None:
    """Refuse to go on without an optional dependency. `need` says what needs which."""
    if not find_spec(module):
        raise UnbendError(
            f"{need}, which is not installed. Install Unbend with its extra: "
            f"pip install '.[{extra}]' in its checkout."
        )
