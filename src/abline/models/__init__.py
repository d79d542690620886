"""The model families, and the Fit that they share."""
