"""Quantile regression."""

from abline.models.quantile.estimate import fit_quantile, quantile
from abline.models.quantile.fit import QuantileFit
from abline.models.quantile.path import QuantilePath

__all__ = ["QuantileFit", "QuantilePath", "fit_quantile", "quantile"]
