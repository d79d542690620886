"""Quantile regression."""

from abline.models.quantile.model import quantile

__all__ = ["quantile"]
