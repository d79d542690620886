"""Transformations found by alternating smooths: ACE and AVAS."""

from abline.transform.ace.model import ace, avas

__all__ = ["ace", "avas"]
