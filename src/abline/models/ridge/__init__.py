"""Ridge regression."""

from abline.models.ridge.estimate import fit_ridge, ridge
from abline.models.ridge.fit import RidgeFit

__all__ = ["RidgeFit", "fit_ridge", "ridge"]
