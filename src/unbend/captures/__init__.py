"""From a raw capture to an input and an output that match sample for sample.

`alignment` runs the steps in `sync`, with the `checks` in between.
The names load on first use, so that a model can hold a `Receiver` without waiting for SciPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
