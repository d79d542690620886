"""Linear mixed models."""

from abline.models.mixed.estimate import mixed
from abline.models.mixed.fit import MixedFit

__all__ = ["MixedFit", "mixed"]
