"""From a raw capture to an input and an output that match sample for sample.

`alignment` runs the steps: `locating` (by `search` and `tracking`), `refinement`, `delay` and
`folding`, with the checks of `health` in between. Each reads the output through a `Recording`.
"""

from unbend.captures.alignment import align, undo_all
from unbend.captures.receiver import Receiver
from unbend.captures.result import Aligned, Finding

__all__ = ["Aligned", "Finding", "Receiver", "align", "undo_all"]
