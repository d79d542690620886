"""Structural equation models."""

from abline.models.sem.model import sem

__all__ = ["sem"]
