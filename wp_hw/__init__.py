"""Train neural networks on hardware by weight perturbation."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so `wp-hw --help` never waits for Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
