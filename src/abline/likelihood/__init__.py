"""Losses, links, and the one solver that minimises any loss with a penalty."""
