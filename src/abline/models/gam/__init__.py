"""Generalised additive models."""

from abline.models.gam.model import gam

__all__ = ["gam"]
