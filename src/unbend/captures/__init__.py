"""From a raw capture to an input and an output that match sample for sample."""

from unbend.captures.alignment import align
from unbend.captures.result import Aligned, Finding, Receiver

__all__ = ["Aligned", "Finding", "Receiver", "align"]
