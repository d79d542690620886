"""Regression that resists outliers."""

from abline.models.robust.estimate import fit_robust, robust
from abline.models.robust.fit import RobustFit

__all__ = ["RobustFit", "fit_robust", "robust"]
