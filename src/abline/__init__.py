"""Regression analysis with R's formulas and R's numbers, that says what is wrong with the model."""

import lazy_loader

import abline.data.forking  # noqa: F401  (it must see every fork)

__version__ = "0.1.0"

# So that `lm` never pays for Numba, Matplotlib or scipy.stats.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
