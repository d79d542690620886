"""A search for the simplest formula that the evidence supports."""

from abline.transform.advise.advice import advise

__all__ = ["advise"]
