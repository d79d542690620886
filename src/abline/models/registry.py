"""The model families. The command line's verbs and the contract tests are made from this list."""

# A family's function is `abline.<name>`; its options are read from its signature and docstring.
FAMILIES = {
    "lm": "Linear model by least squares.",
    "glm": "Generalised linear model: logistic, Poisson, gamma and others.",
    "iv": "Instrumental variables, by two-stage least squares.",
    "quantile": "Quantile regression.",
    "robust": "Regression that resists outliers: MM, Huber or bisquare.",
    "ridge": "Ridge regression.",
    "nls": "Nonlinear least squares.",
    "gls": "Generalised least squares: correlated errors or unequal variances.",
    "mixed": "Linear mixed model.",
    "system": "Several equations: SUR, 2SLS or 3SLS.",
    "sem": "Structural equation model.",
    "line": "One resistant or geometric straight line.",
    "smooth": "Lowess, or a kernel mean or mode.",
    "gam": "Generalised additive model.",
}
