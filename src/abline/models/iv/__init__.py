"""Instrumental variables."""

from abline.models.iv.model import iv

__all__ = ["iv"]
