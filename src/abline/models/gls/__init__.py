"""Generalised least squares."""

from abline.models.gls.model import gls

__all__ = ["gls"]
