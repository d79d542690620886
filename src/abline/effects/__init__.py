"""What a fit says of its predictors: slopes, adjusted means and plain words, for any family."""
