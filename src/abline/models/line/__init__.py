"""Resistant and geometric straight lines."""

from abline.models.line.comparison import lines
from abline.models.line.fit import LineFit, line

__all__ = ["LineFit", "line", "lines"]
