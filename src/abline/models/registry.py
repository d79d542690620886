"""The model families. The command line's verbs and the contract tests are made from this list."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, NamedTuple


class Family(NamedTuple):
    """A family's function is `abline.<verb>`; its options are read from its signature and docstring.

    The pieces are functions of a fit, named `module:function` and imported when they are first used, so that
    a fit's own module imports none of them.

    Attributes:
        summary: The blocks that `print` shows.
        checks: The findings of `check`, or a whole Diagnosis.
        charts: Kinds of plot, by name, that are added to the shared ones or take their place.
        words: Sentences that only this family needs, after those on its effects.
        page: The report.
    """

    about: str
    summary: str = "models.summary:blocks"
    checks: str = "diagnose.additive:findings"
    charts: str = "models.summary:no_charts"
    words: str = "models.summary:no_words"
    page: str = "diagnose.report:fit_page"
    default_chart: str = "diagnostics"


def _family(verb: str, about: str, charts: bool = True, words: bool = False, **others: str) -> Family:
    """With its pieces in the usual places."""
    pieces = {"summary": f"models.{verb}.summary:blocks", "checks": f"diagnose.families.{verb}:findings"}
    if charts:
        pieces["charts"] = f"models.{verb}.charts:kinds"
    if words:
        pieces["words"] = f"models.{verb}.summary:plain_words"
    return Family(about, **pieces | others)


_CATEGORIES = {
    "summary": "models.categories.summary:blocks",
    "checks": "diagnose.families.categories:findings",
    "charts": "diagnose.category_charts:kinds",
    "default_chart": "effects",
}
_LIMITED = {
    "summary": "models.limited.summary:blocks",
    "words": "models.limited.summary:plain_words",
    "checks": "diagnose.families.limited:findings",
    "charts": "models.limited.charts:kinds",
}
FAMILIES = {
    "lm": Family("Linear model by least squares.", summary="models.summary:linear_blocks"),
    "glm": _family("glm", "Generalised linear model: logistic, Poisson, gamma and others."),
    "ordinal": Family("Regression of ordered outcomes, such as ratings.", **_CATEGORIES),
    "multinomial": Family("Logistic regression of several outcomes.", **_CATEGORIES),
    "hurdle": Family("Whether a count or an amount is above zero, and how large it is then.", **_LIMITED),
    "zero_inflated": Family("Counts with excess zeros.", **_LIMITED),
    "censored": Family("Linear model of a response with a floor or a ceiling (tobit).", **_LIMITED),
    "iv": _family("iv", "Instrumental variables, by two-stage least squares.", words=True),
    "quantile": _family("quantile", "Quantile regression.", words=True, default_chart="calibration"),
    "robust": _family("robust", "Regression that resists outliers: MM, Huber or bisquare."),
    "ridge": _family("ridge", "Ridge regression.", default_chart="path"),
    "lasso": _family("lasso", "Lasso or elastic net, cross-validated.", default_chart="path"),
    "nls": _family("nls", "Nonlinear model, with or without random parameters."),
    "gls": _family("gls", "Generalised least squares: correlated errors or unequal variances."),
    "mixed": _family(
        "mixed", "Mixed model: linear, logistic, Poisson and others, for rows in groups.", words=True
    ),
    "system": _family("system", "Several equations: SUR, 2SLS or 3SLS."),
    "sem": _family(
        "sem",
        "Structural equation model.",
        words=True,
        page="models.sem.charts:page",
        default_chart="diagram",
    ),
    "line": _family("line", "One resistant or geometric straight line.", words=True, default_chart="line"),
    "orthogonal": Family(
        "Orthogonal regression: total least squares.",
        summary="models.orthogonal:blocks",
        checks="diagnose.families.orthogonal:findings",
    ),
    "tree": _family("tree", "Regression or classification tree.", words=True, default_chart="tree")._replace(
        charts="diagnose.families.tree:kinds"
    ),
    "smooth": _family("smooth", "Lowess, or a kernel mean or mode.", words=True, default_chart="fit"),
    "gam": _family("gam", "Generalised additive model.", default_chart="terms"),
}
# Fits that are made from others, and have no verb.
DERIVED = {
    "pool": Family(
        "Fits to several imputations, pooled.",
        summary="incomplete.pool_summary:blocks",
        checks="incomplete.pool_summary:diagnosis",
        charts="incomplete.pool_summary:kinds",
        page="incomplete.pool_summary:page",
        default_chart="coefficients",
    )
}


def family(verb: str) -> Family:
    return FAMILIES.get(verb) or DERIVED.get(verb) or Family("")


def piece(verb: str, name: Literal["summary", "checks", "charts", "words", "page"]) -> Callable[..., Any]:
    module, _, function = getattr(family(verb), name).partition(":")
    return getattr(import_module(f"abline.{module}"), function)


def function(verb: str) -> Callable[..., Any]:
    return getattr(import_module("abline"), verb)
