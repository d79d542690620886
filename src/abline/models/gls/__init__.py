"""Generalised least squares."""

from abline.models.gls.estimate import gls
from abline.models.gls.fit import GlsFit

__all__ = ["GlsFit", "gls"]
