"""Measure social bias in Hugging Face language models, remove it, and see what it cost.

The names in `__init__.pyi` are the public API. Every submodule is internal.
"""

from importlib.metadata import version

import lazy_loader

# Each name is imported on first use, so that `evenhand --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("evenhand")
