"""Resistant and geometric straight lines."""

from abline.models.line.comparison import lines
from abline.models.line.model import line

__all__ = ["line", "lines"]
