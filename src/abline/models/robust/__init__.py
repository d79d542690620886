"""Regression that resists outliers."""

from abline.models.robust.model import robust

__all__ = ["robust"]
