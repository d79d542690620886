"""The fit that `gam` returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from abline.formula.design import Batch, Design
from abline.inference.anova import TITLES
from abline.inference.estimates import square_root
from abline.models import testing
from abline.models.gam.significance import smooth_test
from abline.models.gam.terms import Smooth, Splines
from abline.models.glm.fit import GlmFit
from abline.models.glm.predictor import GlmPredictor
from abline.models.record import Statistics
from abline.numerics import tails
from abline.numerics.double_double import rounded
from abline.numerics.matrix import Matrix
from abline.results.errors import AblineError, require_fraction, suggestion
from abline.results.hypothesis_test import Test
from abline.results.table import Table


@dataclass(frozen=True)
class Curve:
    """A fitted smooth. `columns` are its coefficients, and `gram` their block of X'WX."""

    smooth: Smooth
    columns: range
    log_penalty: float
    edf: float
    reference_df: float
    gram: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class GamPredictor(GlmPredictor):
    splines: Splines

    @cached_property
    def needs(self) -> Design:
        roles = dict.fromkeys(smooth.term.role for smooth in self.splines.smooths)
        return self.design.for_prediction(list(self.design.layouts), list(roles))

    def matrix(self, batch: Batch, beta: np.ndarray | None = None) -> Matrix:
        return self.splines(batch)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GamFit(GlmFit):
    """A generalised additive model. `smooths` tests its curves, `curve` lists one, and `plot` draws them.

    Attributes:
        reference_df: For tests: the trace of 2F − F², where that of F is the edf, and what
            the uncertainty of the smoothing parameters adds.
    """

    curves: tuple[Curve, ...]
    reference_df: float
    adj_r2: float

    def resample_solver(self, batch: Batch) -> None:
        """Each resample has its own penalties."""

    def smooths(self) -> Table:
        """The test that each curve is zero: `term edf df statistic p_value`, with F or chi-squared."""
        uses_z, found = self.estimates.uses_z, []
        for curve in self.curves:
            root, (values, spread) = square_root(curve.gram).T, self._own(curve)
            leading = np.linalg.svd(np.nan_to_num(root @ spread)).U.T[: max(round(curve.reference_df), 1)]
            contrasts = leading @ root @ np.eye(len(self.estimates.names))[curve.columns]
            scale, df = self.estimates.reference(contrasts)
            found.append(smooth_test(root @ values, root @ spread / math.sqrt(scale), curve.reference_df, df))
        statistic, rank, p_value = np.array(found).reshape(-1, 3).T
        columns = {
            "term": [curve.smooth.label for curve in self.curves],
            "edf": [curve.edf for curve in self.curves],
            "df": rank,
            "statistic": statistic if uses_z else statistic / rank,
            "p_value": p_value,
        }
        headers = {"term": "", "df": "Ref.df", "statistic": "Chi.sq" if uses_z else "F"}
        title = "Approximate significance of smooth terms"
        headers["p_value"] = "p-value"
        return Table(columns, title=title, headers=headers, notes=self.estimates.covariance_notes, stars=True)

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
        df = self.estimates.df_of(basis @ self.estimates.basis.root[curves[term].columns])
        half_width = tails.critical(level, df) * se
        columns = {"x": x, "estimate": estimate, "std_error": se}
        return Table(columns | {"lower": estimate - half_width, "upper": estimate + half_width}, title=term)

    def concurvity(self) -> Table:
        """How much of each curve the other terms could imitate, from 0 to 1: `term observed worst`."""
        origin, kept = self.estimates.basis.origin, self.estimates.basis.kept
        products = self.sample.total(lambda batch: self.predictor.matrix(batch).cross_products(None, origin))
        sizes = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1.0))
        root, found = square_root(products / np.outer(sizes, sizes)).T * kept, []
        for curve in self.curves:
            own, others = root[:, curve.columns], _span(np.delete(root, curve.columns, axis=1))
            fitted = own @ (self._own(curve)[0] * sizes[curve.columns])
            observed = np.square(fitted @ others).sum() / (fitted @ fitted or math.nan)
            found.append((observed, np.linalg.svdvals(others.T @ _span(own)).max(initial=0) ** 2))
        observed, worst = np.minimum(found, 1.0).reshape(-1, 2).T
        return Table({"term": [c.smooth.label for c in self.curves], "observed": observed, "worst": worst})

    def test_terms(self, type: int | None) -> Table:
        """Wald tests of the other terms, of type 1, 2 or 3 and given the curves; then those of `smooths`."""
        if not self.curves:
            return super().test_terms(type)
        type = type or 2
        tests, smooths = testing.term_tests(self, type), self.smooths()
        plain = {
            "term": [test.method for test in tests],
            "df": [np.ravel(test.df or 0)[0] for test in tests],
            "statistic": [test.statistic for test in tests],
            "p_value": [test.p_value for test in tests],
        }
        title = f"Wald {'chi-squared' if self.estimates.uses_z else 'F'} tests ({TITLES[type]})"
        return Table({name: [*plain[name], *smooths[name]] for name in plain}, title=title, stars=True)

    def statistics(self) -> Statistics:
        own = self.estimation
        return {
            "nobs": self.sample.census.used,
            "df_residual": own.df_residual,
            "edf": self.goodness.rank,
            **({"sigma": math.sqrt(own.dispersion)} if self.is_linear else {"dispersion": own.dispersion}),
            "adj_r2": self.adj_r2,
            "deviance_explained": self.deviance_explained,
            **own.criteria(),
            **self.theta_statistics(),
            "deviance": own.deviance,
            "null_deviance": self.goodness.null_deviance,
            "converged": own.converged,
        }

    def tables(self) -> dict[str, Table]:
        return {"smooths": self.smooths()}

    def reported(self) -> Sequence[str]:
        return self.sample.design.layout.names

    def variables(self, batch: Batch) -> dict[str, Any]:
        found = {name: batch[name] for layout in self.sample.design.layouts.values() for name in layout.kinds}
        return {curve.smooth.term.variable.text: curve.smooth.values(batch) for curve in self.curves} | found

    @property
    def comparison_df(self) -> float:
        return self.sample.census.used - self.reference_df

    def test_against(self, smaller: Self, largest: Self) -> Test:
        """Smoothing can leave the model with more terms the fewer degrees of freedom."""
        if not (self.curves or smaller.curves):
            return super().test_against(smaller, largest)
        if self.covariance.robust or smaller.covariance.robust:
            raise AblineError(
                "GAMs are compared by deviance, which ignores vcov. Use anova() of the larger one."
            )
        test = testing.against(self, smaller, largest, max(smaller.comparison_df - self.comparison_df, 1.0))
        notes = ["The tests are approximate, and take each difference as at least one degree of freedom."]
        if smaller.maximum.frame.rank > self.maximum.frame.rank:
            notes.append("There is no test where the model with more terms has fewer degrees of freedom.")
            test = replace(test, statistic=math.nan, p_value=math.nan)
        return replace(test, notes=notes)

    def _own(self, curve: Curve) -> tuple[np.ndarray, np.ndarray]:
        """A curve's coefficients and a root of their covariance, both zero for an aliased column."""
        kept = self.estimates.basis.kept[curve.columns, None]
        return rounded(self.estimates.centred)[curve.columns], np.where(
            kept, self.estimates.spread[curve.columns], 0.0
        )


def _span(columns: np.ndarray) -> np.ndarray:
    vectors, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, sizes > 1e-6]
