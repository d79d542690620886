"""Regression analysis with R's formulas and R's numbers, that says what is wrong with the model."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `lm` never pays for Numba, Matplotlib or scipy.stats.
_HOMES = {
    "AblineError": "results.errors",
    "AblineWarning": "results.errors",
    "Diagnosis": "results.finding",
    "Finding": "results.finding",
    "Named": "results.named",
    "Table": "results.table",
    "Test": "results.hypothesis_test",
    "read": "data.read",
    "scan": "data.read",
    "Fit": "models.fit",
    "anova": "models.nested",
    "table": "models.side_by_side",
    "lm": "models.linear",
    "glm": "models.glm",
    "iv": "models.iv",
    "quantile": "models.quantile",
    "robust": "models.robust",
    "ridge": "models.ridge",
    "nls": "models.nls",
    "gls": "models.gls",
    "mixed": "models.mixed",
    "system": "models.system",
    "sem": "models.sem",
    "line": "models.line",
    "lines": "models.line",
    "smooth": "models.smooth",
    "gam": "models.gam",
    "breusch_pagan": "diagnose.classical",
    "durbin_watson": "diagnose.classical",
    "outlier_test": "diagnose.classical",
    "reset": "diagnose.classical",
    "shapiro": "diagnose.classical",
    "ace": "transform.ace",
    "avas": "transform.ace",
    "advise": "transform.advise",
    "boxcox": "transform.boxcox",
    "compare": "transform.compare",
    "describe": "transform.describe",
    "explore": "transform.explore",
    "pairs": "transform.describe",
    "power_transform": "transform.power_transform",
    "shapiro_scan": "transform.shapiro_scan",
    "copula": "dependence.copula_fit",
    "copulas": "dependence",
    "cor": "dependence.cor",
    "cor_precision": "dependence.cor_precision",
    "cor_test": "dependence.cor_test",
    "cov": "dependence.cov",
    "n_factors": "dependence.n_factors",
    "tail_tau": "dependence.cor_test",
    "uniformize": "dependence.copula_fit",
    "impute": "incomplete.impute",
    "missing": "incomplete.missing",
    "pool": "incomplete.pool",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'abline' has no attribute {name!r}")
    home = import_module(f"abline.{_HOMES[name]}")
    value = import_module(f"{home.__name__}.{name}") if name == "copulas" else getattr(home, name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
