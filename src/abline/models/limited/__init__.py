"""Models of a response that piles up at zero or at a limit."""

from abline.models.limited.censored import censored
from abline.models.limited.two_part import hurdle, zero_inflated

__all__ = ["censored", "hurdle", "zero_inflated"]
