"""Rows that stand apart, before any model."""

from abline.dependence.outliers.search import outliers

__all__ = ["outliers"]
