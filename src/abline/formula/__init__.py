"""From a formula and a source to batches of model matrices."""
