"""Linear mixed models."""

from abline.models.mixed.model import mixed

__all__ = ["mixed"]
