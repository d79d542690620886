"""Correlation, covariance and copulas."""
