"""Missing values: their patterns, imputation and pooling."""
