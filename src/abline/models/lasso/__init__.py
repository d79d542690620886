"""The lasso and the elastic net."""

from abline.models.lasso.model import lasso

__all__ = ["lasso"]
