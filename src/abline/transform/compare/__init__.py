"""Fair comparison of models, by their errors on rows that they were not fitted to."""

from abline.transform.compare.comparison import compare

__all__ = ["compare"]
