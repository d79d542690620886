"""Generalised linear models."""

from abline.models.glm.model import glm

__all__ = ["glm"]
