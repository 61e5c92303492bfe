"""Predistorters and equalizers for RF power amplifiers and radio-over-fiber links.

The public names load on first use, so that `unbend --help` does not wait for NumPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
