"""Exact COCO AP and robustness studies for object detectors, as Arrow tables."""

import lazy_loader

__version__ = "0.1.0"

# The names in __init__.pyi load on first use, so that `--help` waits for no numeric library.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
