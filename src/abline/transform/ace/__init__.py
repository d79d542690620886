"""Transformations found by alternating smooths: ACE and AVAS."""

from abline.transform.ace.result import ace, avas

__all__ = ["ace", "avas"]
