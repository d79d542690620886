"""Nonlinear least squares."""

from abline.models.nls.model import nls

__all__ = ["nls"]
