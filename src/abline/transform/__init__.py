"""Transformations, and fair comparison of models."""
