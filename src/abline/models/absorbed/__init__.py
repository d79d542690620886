"""Absorbed fixed effects, for lm, glm and iv. `formula/absorbed.py` explains how a Design carries them."""
