"""Ridge regression."""

from abline.models.ridge.model import ridge

__all__ = ["ridge"]
