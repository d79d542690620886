"""The likelihood of a linear model whose errors have covariance σ²V, and the search for V's parameters."""
