"""A first look at a table: each variable by itself, and every pair."""

from abline.transform.describe.description import describe
from abline.transform.describe.scatter_matrix import pairs

__all__ = ["describe", "pairs"]
