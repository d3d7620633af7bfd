"""Fast, honest benchmarks of transfer learning for brain decoding.

The public names are listed in __init__.pyi. They load on first use, so importing tlbench is instant
and has no side effects.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
