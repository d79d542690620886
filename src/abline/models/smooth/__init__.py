"""Smooth curves through a scatter: lowess, the kernel mean and the conditional mode."""

from abline.models.smooth.model import smooth

__all__ = ["smooth"]
