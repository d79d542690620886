"""The fit that `gam` returns."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NoReturn, Self

import numpy as np

from abline.formula.design import Batch, Design
from abline.inference.anova import TITLES
from abline.inference.estimates import square_root
from abline.inference.wald import wald_test
from abline.inference.working import Working
from abline.models import testing
from abline.models.fit import Fit, Vcov
from abline.models.gam import charts
from abline.models.gam.significance import smooth_test
from abline.models.gam.terms import Smooth, SmoothTerm
from abline.models.glm.families import Distribution, Gaussian
from abline.models.glm.response import outcome
from abline.numerics import tails
from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix
from abline.results.chart import Chart
from abline.results.document import Block, Text
from abline.results.errors import AblineError, require_choice, require_fraction, suggestion
from abline.results.hypothesis_test import Test
from abline.results.table import Table
from abline.results.wording import number

STRAIGHT = 1.05  # effective degrees of freedom


@dataclass(frozen=True)
class Curve:
    """A fitted smooth. `columns` are its coefficients, and `gram` their block of X'WX."""

    smooth: Smooth
    columns: range
    log_penalty: float
    edf: float
    reference_df: float
    gram: np.ndarray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GamFit(Fit):
    """A generalised additive model. `smooths` tests its curves, `curve` lists one, and `plot` draws them.

    Attributes:
        reference_df: The trace of 2F − F², where that of F is `edf`.
        uncertain_df: What the uncertainty of the smoothing parameters adds to `edf`.
        bias: A root of the part of the covariance that allows for smoothing bias, in whitened coordinates.
        separation: The warning about it, if there is any.
    """

    verb: ClassVar[str] = "gam"
    kind: ClassVar[str] = "Generalised additive model"

    written: str
    terms: tuple[SmoothTerm, ...]
    family: Distribution
    curves: tuple[Curve, ...]
    scale: float
    edf: float
    reference_df: float
    uncertain_df: float
    bias: np.ndarray
    deviance: float
    null_deviance: float
    loglik: float
    adj_r2: float
    converged: bool
    separation: str

    @property
    def formula(self) -> str:
        return self.written

    @property
    def gaussian(self) -> bool:
        return isinstance(self.family, Gaussian)

    @property
    def unit_residuals(self) -> bool:  # type: ignore[override]
        return not self.family.free_dispersion

    @property
    def dispersion(self) -> float:
        return self.scale

    def options(self) -> dict[str, Any]:
        return {} if self.gaussian else {"family": self.family.name}

    def smooths(self) -> Table:
        """The test that each curve is zero: `term edf df statistic p_value`, with F or chi-squared."""
        df, found = float(self.estimates.df), []
        for curve in self.curves:
            root, (values, spread) = square_root(curve.gram).T, self._own(curve)
            found.append(smooth_test(root @ values, root @ spread, curve.reference_df, df))
        statistic, rank, p_value = np.array(found).reshape(-1, 3).T
        columns = {
            "term": [curve.smooth.label for curve in self.curves],
            "edf": [curve.edf for curve in self.curves],
            "df": rank,
            "statistic": statistic if math.isinf(df) else statistic / rank,
            "p_value": p_value,
        }
        headers = {"term": "", "df": "Ref.df", "statistic": "Chi.sq" if math.isinf(df) else "F"}
        title = "Approximate significance of smooth terms"
        return Table(columns, title=title, headers=headers | {"p_value": "p-value"}, stars=True)

    def curve(self, term: str, at: Any = None, level: float = 0.95) -> Table:
        """One curve on the scale of the linear predictor, with its band: `x estimate std_error lower upper`.

        Args:
            term: Its label in `smooths()`, such as `s(x)`.
            at: Values of its variable. The default is 200 even steps across the data.
            level: The coverage of the band, which holds on average along the curve.
        """
        require_fraction("level", level)
        curves = {curve.smooth.label: curve for curve in self.curves}
        if term not in curves:
            raise AblineError(f"The model has no curve {term!r}. {suggestion(term, curves, 'curves')}")
        smooth, (values, spread) = curves[term].smooth, self._own(curves[term])
        knots = smooth.spline.knots
        try:
            x = np.linspace(knots[0], knots[-1], 200) if at is None else np.array(at, float).ravel()
        except (TypeError, ValueError):
            raise AblineError(f"at must be numbers: values of {smooth.term.variable.text}.") from None
        basis = smooth.basis(np.where(np.isfinite(x), x, np.nan)).T
        estimate, se = basis @ values, np.linalg.norm(basis @ spread, axis=1)
        reach = tails.critical(level, self.estimates.df) * se
        columns = {"x": x, "estimate": estimate, "std_error": se}
        return Table(columns | {"lower": estimate - reach, "upper": estimate + reach}, title=term)

    def concurvity(self) -> Table:
        """How much of each curve the other terms could imitate, from 0 to 1: `term observed worst`."""
        origin, kept = self.estimates.basis.origin, self.estimates.basis.kept
        products = self.sample.total(lambda batch: self.gradient(batch).cross_products(None, origin))
        sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
        root, found = square_root(products / np.outer(sizes, sizes)).T * kept, []
        for curve in self.curves:
            own, others = root[:, curve.columns], _span(np.delete(root, curve.columns, axis=1))
            fitted = own @ (self._own(curve)[0] * sizes[curve.columns])
            observed = np.square(fitted @ others).sum() / (fitted @ fitted or math.nan)
            found.append((observed, np.linalg.svdvals(others.T @ _span(own)).max(initial=0) ** 2))
        observed, worst = np.minimum(found, 1.0).reshape(-1, 2).T
        return Table({"term": [c.smooth.label for c in self.curves], "observed": observed, "worst": worst})

    def anova(self, type: int = 2) -> Table:
        """Wald tests of the other terms, of type 1, 2 or 3 and given the curves; then those of `smooths`."""
        require_choice("type", type, (1, 2, 3))
        fit = self.for_anova(type) if self.sample.design.layout.terms else self
        tests, smooths = testing.term_tests(fit, type), fit.smooths()
        plain = {
            "term": [test.method for test in tests],
            "df": [np.ravel(test.df or 0)[0] for test in tests],
            "statistic": [test.statistic for test in tests],
            "p_value": [test.p_value for test in tests],
        }
        title = f"Wald {'chi-squared' if fit.estimates.uses_z else 'F'} tests ({TITLES[type]})"
        return Table({name: [*plain[name], *smooths[name]] for name in plain}, title=title, stars=True)

    def vif(self) -> NoReturn:
        self.refuse("variance inflation factors", "concurvity() measures the same for curves")

    def bootstrap(
        self, n: int = 2000, *, level: float = 0.95, cluster: Any = None, seed: int | None = 0
    ) -> Table:
        """As for any fit, but knots and smoothness are held fixed: repeated rows would pass for signal."""
        held = replace(self, estimator=self.estimator and partial(self.estimator, like=self.curves))  # type: ignore[call-arg]
        return Fit.bootstrap(held, n, level=level, cluster=cluster, seed=seed)

    def statistics(self) -> dict[str, Any]:
        rows = self.sample.census.used
        parameters = self.edf + self.uncertain_df + self.family.free_dispersion
        return {
            "nobs": rows,
            "df_residual": rows - self.edf,
            "edf": self.edf,
            **({"sigma": math.sqrt(self.scale)} if self.gaussian else {"dispersion": self.scale}),
            "adj_r2": self.adj_r2,
            "deviance_explained": 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan,
            "loglik": self.loglik,
            "aic": 2 * parameters - 2 * self.loglik,
            "bic": math.log(rows) * parameters - 2 * self.loglik,
            "deviance": self.deviance,
            "null_deviance": self.null_deviance,
            "converged": self.converged,
        }

    def plain_words(self) -> list[str]:
        sentences = []
        for curve, p_value in zip(self.curves, self.smooths()["p_value"], strict=True):
            shape = (
                "straight"
                if curve.edf < STRAIGHT
                else f"curved, on {number(curve.edf, 2)} degrees of freedom"
            )
            verdict = "differs from no effect" if p_value < 0.05 else "cannot be told from no effect"
            sentences.append(
                f"With the other terms held fixed, {curve.smooth.label} is {shape}, and {verdict}."
            )
        scale = {"logit": "the log odds", "log": "the logarithm of the mean"}.get(self.family.link.name)
        return sentences + [f"Curves and coefficients add up to {scale}."] * bool(scale)

    def blocks_before(self) -> list[Block]:
        return [Text(f"Family: {self.family.name}, with the {self.family.link.name} link")]

    def coefficient_blocks(self) -> list[Block]:
        plain = range(len(self.sample.design.layout.names))
        blocks: list[Block] = [self.estimates.summary_table("Parametric coefficients", plain)] * bool(plain)
        return blocks + [self.smooths()] * bool(self.curves)

    def blocks_after(self) -> list[Block]:
        found = self.statistics()
        scale = (
            f"Residual standard error: {number(self.scale**0.5)}"
            if self.gaussian
            else f"Dispersion: {number(self.scale)}"
        )
        lines = (
            f"{scale} on {number(found['df_residual'])} degrees of freedom",
            f"Adjusted R-squared: {number(self.adj_r2, 3)},  Deviance explained: "
            f"{number(100 * found['deviance_explained'], 3)}%",
            f"Effective degrees of freedom: {number(self.edf, 3)} by REML,  Rows: {found['nobs']:,}",
        )
        return [Text("\n".join(lines))]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"smooths": self.smooths().to_dict()}

    def own_charts(self) -> Mapping[str, Callable[..., Chart]]:
        if not self.curves:
            return {}
        return {
            "terms": partial(charts.terms, self),
            "partial_residual": partial(charts.partial_residuals, self),
        }

    def chart(self, kind: str | None = None, **options: Any) -> Chart:
        return super().chart(kind or ("terms" if self.curves else None), **options)

    def predictors(self, batch: Batch) -> dict[str, Any]:
        found = {name: batch[name] for layout in self.sample.design.layouts.values() for name in layout.kinds}
        return {curve.smooth.term.variable.text: curve.smooth.values(batch) for curve in self.curves} | found

    def reported(self) -> Sequence[str]:
        return self.sample.design.layout.names

    def prediction_design(self) -> Design:
        design = self.sample.design
        return design.for_prediction(list(design.layouts), [term.role for term in self.terms])

    def gradient(self, batch: Batch) -> Matrix:
        return batch.x.beside(*(column for curve in self.curves for column in curve.smooth.columns(batch)))

    def linear_predictor(self, batch: Batch) -> np.ndarray:
        return self.estimates.times(self.gradient(batch)) + batch.offset

    def inverse_link(self, predictor: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return self.family.link.inverse(predictor)

    def observed(self, batch: Batch) -> np.ndarray:
        return outcome(batch).y

    def residual(self, batch: Batch) -> np.ndarray:
        return super().residual(batch) if self.scale else np.zeros(len(batch))

    def normalised_residual(self, batch: Batch) -> np.ndarray:
        return np.nan_to_num(self.working(batch).pearson())

    def noise_variance(self, batch: Batch) -> float:
        if not self.gaussian:
            self.refuse(f"prediction intervals for a {self.family.name} response", "use kind='confidence'")
        return self.scale

    def working(self, batch: Batch) -> Working:
        response, matrix = outcome(batch), self.gradient(batch)
        scores, weights = self.family.scoring(response.y, self.estimates.times(matrix) + batch.offset)
        return Working(matrix, weights * response.prior, scores * response.prior * bool(self.scale))

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        found = super().deletion(batch)
        return found | {"cooks_d": found["cooks_d"] * self.estimates.basis.rank / self.edf}

    def under_covariance(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None
    ) -> Self:
        """A sandwich replaces the sampling variance only; the allowance for smoothing bias stays."""
        fit = super().under_covariance(vcov, cluster=cluster, lags=lags)
        if fit.choice is None:
            return fit
        mixing = np.column_stack([fit.estimates.mixing, self.bias])
        return replace(fit, estimates=replace(fit.estimates, mixing=mixing))

    def comparison_df(self) -> float:
        return self.sample.census.used - self.reference_df - self.uncertain_df

    def require_within(self, larger: Self) -> None:
        """Smoothing can leave the model with more terms the fewer degrees of freedom."""
        if self.family.name != larger.family.name:
            raise AblineError(
                f"The fits have different families, {self.family.name} and {larger.family.name}."
            )
        testing.require_nested(*sorted((self, larger), key=lambda fit: fit.estimates.basis.rank))

    def test_against(self, smaller: Self, largest: Self) -> Test:
        if self.choice or smaller.choice:
            raise AblineError(
                "GAMs are compared by deviance, which ignores vcov. Use anova() of the larger one."
            )
        df, gain = smaller.comparison_df() - self.comparison_df(), max(smaller.deviance - self.deviance, 0.0)
        notes = ["The tests are approximate, and take each difference as at least one degree of freedom."]
        left = self.sample.census.used - largest.edf if self.family.free_dispersion else math.inf
        statistic = gain / (largest.scale or math.nan)
        if smaller.estimates.basis.rank > self.estimates.basis.rank:
            statistic = math.nan
            notes.append("There is no test where the model with more terms has fewer degrees of freedom.")
        method = "Likelihood ratio test" if math.isinf(left) else "F test"
        return replace(wald_test(method, statistic, max(df, 1.0), left), notes=notes)  # type: ignore[arg-type]

    def _own(self, curve: Curve) -> tuple[np.ndarray, np.ndarray]:
        """A curve's coefficients and a root of their covariance, both zero for an aliased column."""
        kept = self.estimates.basis.kept[curve.columns, None]
        return rounded(self.estimates.centred)[curve.columns], np.where(
            kept, self.estimates.spread[curve.columns], 0.0
        )


def _span(columns: np.ndarray) -> np.ndarray:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-6]
