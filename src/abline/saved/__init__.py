"""Saved models. docs/saved-models.md defines the format, which every later release must read."""
