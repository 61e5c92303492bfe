"""Reading and writing signal files. `reading` and `writing` pick the module for a format."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
