"""Disease progression modelling: the typical course, each person's place on it, and forecasts."""

import lazy_loader

# The names in __init__.pyi load on first use, so that `decursus --help` need not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
