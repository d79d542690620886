"""Systems of linear equations."""

from abline.models.system.model import system

__all__ = ["system"]
