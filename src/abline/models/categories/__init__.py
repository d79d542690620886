"""Models of a response that is one of several outcomes, ordered or not."""

from abline.models.categories.multinomial import multinomial
from abline.models.categories.ordinal import ordinal

__all__ = ["multinomial", "ordinal"]
