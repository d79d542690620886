"""A fitted structural equation model."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from abline.data.open import open_source
from abline.dependence.gaussian_ml import conditional_means
from abline.inference.estimates import Estimates
from abline.models.fit import Fit
from abline.models.record import Statistics
from abline.models.sem.arithmetic import linearised
from abline.models.sem.maximise import maximise
from abline.models.sem.modification import modifications
from abline.models.sem.moments import Levels, Moments, matrix_of, positions_of
from abline.models.sem.problem import Problem, State
from abline.models.sem.ram import COVARIANCE, Implied
from abline.models.sem.structure import Structure
from abline.numerics import tails
from abline.numerics.solution import Basis
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test
from abline.results.named import Named
from abline.results.table import Table
from abline.results.wording import count, listing


class Parameters(Named):
    """Also finds a parameter by its label, a covariance written in reverse, and a fixed parameter."""

    def __init__(self, names: Sequence[str], values: np.ndarray, others: Mapping[str, float]) -> None:
        super().__init__(names, values)
        self._others = others

    def __getitem__(self, key: Any) -> Any:
        spelt = key.replace(" ", "") if isinstance(key, str) and key not in self else ""
        return self._others[spelt] if spelt in self._others else super().__getitem__(key)


@dataclass(frozen=True, eq=False, kw_only=True)
class SemEstimates(Estimates):
    """
    Attributes:
        others: The value and the row of the covariance's root of each parameter, by its other names.
        labels: Those names that a hypothesis may use.
    """

    others: Mapping[str, tuple[float, np.ndarray]]
    labels: Sequence[str]

    def named(self, column: Literal["estimate", "std_error"]) -> Named:
        if column == "estimate":
            return Parameters(self.names, self.values, {name: own[0] for name, own in self.others.items()})
        errors = {name: float(np.linalg.norm(root)) for name, (_, root) in self.others.items()}
        return Parameters(self.names, self.se, errors)

    def hypotheses(self, texts: Sequence[str]) -> tuple[Estimates, np.ndarray, np.ndarray]:
        """On names or labels, such as `f=~x2 = f=~x3` or `a = b`."""
        labels = [label for label in self.labels if label not in self.names]
        values = np.append(self.values, [self.others[label][0] for label in labels])
        root = np.vstack([self.basis.root, *(self.others[label][1] for label in labels)])
        labelled = Estimates(
            (*self.names, *labels), values, np.nan_to_num(values), Basis.of_root(root), 1.0, np.inf
        )
        return labelled.hypotheses(
            [re.sub(r"\s?(=~|~~|~)\s?", r"\1", h) if isinstance(h, str) else h for h in texts]
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SemFit(Fit):
    """`coef` has the free and the defined parameters; `parameters()` has the fixed ones too."""

    problem: Problem
    state: State
    root: np.ndarray  # of the covariance of the state's point
    levels: Levels
    indices: Statistics

    @property
    def structure(self) -> Structure:
        return self.problem.structure

    @property
    def r2(self) -> Named:
        """The share of each indicator's and outcome's variance that the model explains."""
        implied, cells = self.state.implied, self.problem.cells
        explained = np.unique(cells.target[cells.kind < COVARIANCE])
        with np.errstate(all="ignore"):
            shares = 1 - implied.disturbances.diagonal() / implied.cov.diagonal()
        return Named([self.structure.variables[k] for k in explained], shares[explained])

    def statistics(self) -> Statistics:
        return dict(self.indices)

    def parameters(self, level: float = 0.95) -> Table:
        """Every parameter, fixed ones too, as in `tidy`, with its `label` and its `standardized` value."""
        values, spread = self._every
        columns = self._wald(values, spread, level)
        labels = [row.label for row in self.structure.rows] + [""] * len(self.structure.syntax.definitions)
        with np.errstate(all="ignore"):
            standardized = self._standardized(self.state.point)
        return Table(
            {"term": columns["term"], "label": labels} | columns | {"standardized": standardized}, blank=""
        )

    def standardized(self, level: float = 0.95) -> Table:
        """Every parameter as if all variables had variance 1, with standard errors by the delta method."""
        values, spread = linearised(self._standardized, self.state.point, self.root)
        spread[np.linalg.norm(spread, axis=1) < 1e-12] = 0.0
        return Table(self._wald(values, spread, level), title="Standardized solution", blank="")

    def modification_indices(self, minimum: float = 0.0) -> Table:
        """What freeing each other parameter would do: `term mi epc p_value`, the largest first.

        `mi` is the expected fall in chi-squared, and `epc` the expected change in the parameter.
        """
        found = [entry for entry in modifications(self.problem, self.state) if entry[1] >= minimum]
        mi, epc = (np.array([entry[k] for entry in found]) for k in (1, 2))
        columns = {"term": [row.name for row, _, _ in found], "mi": mi, "epc": epc}
        note = (
            "The largest of many is large by chance. Free a parameter only if it makes sense, and one at a "
            "time."
        )
        return Table(
            columns | {"p_value": tails.chi_squared_tail(mi, 1)}, title="Modification indices", notes=[note]
        )

    def implied(self) -> tuple[Named, np.ndarray]:
        """The means and the covariance matrix that the model implies for the observed variables."""
        moments = self.problem.moments
        mean = moments.centre + moments.scale * self.problem.mean_of(self.state.implied)
        cov = self.state.implied.observed_cov * np.outer(moments.scale, moments.scale)
        return Named(self.structure.observed, mean), cov

    def correlation_residuals(self) -> np.ndarray:
        implied = self.state.implied.observed_cov
        scale = np.sqrt(implied.diagonal())
        return self.problem.moments.correlation - implied / np.outer(scale, scale)

    def residual_correlations(self) -> Table:
        """The sample's correlations less the implied ones: `a b residual`, the largest in size first."""
        residuals, names = (
            self.correlation_residuals(),
            np.array(self.structure.observed, dtype=object),
        )
        a, b = np.triu_indices(len(names), 1)
        order = np.argsort(-np.abs(residuals[a, b]), kind="stable")
        return Table({"a": names[a[order]], "b": names[b[order]], "residual": residuals[a, b][order]})

    def scores(self, new: Any = None) -> Table:
        """Each latent variable's expectation given a row's values; NaN if the row is empty or left out.

        Args:
            new: A table with the observed variables, which may have gaps. The default is the fit's own data.
        """
        if not self.structure.latent:
            self.refuse("factor scores", "it has no latent variables")
        source = self.sample.source if new is None else open_source(new)
        source.require(self.structure.observed)
        values = matrix_of(source, self.structure.observed, self.levels)
        if new is None:
            values[np.setdiff1d(np.arange(len(values)), positions_of(self.sample))] = np.nan
        (mean, cov), implied, width = self.implied(), self.state.implied, values.shape[1]
        centred = (conditional_means(values, mean.values(), cov) - mean.values()) / self.problem.moments.scale
        standard = self.problem.standard_values(self.state.point)
        latent_means = Implied.of(self.problem.cells, standard, len(implied.mean), width).mean[width:]
        scores = latent_means + centred @ self.state.precision @ implied.cov[:width, width:]
        scores[np.isnan(values).all(axis=1)] = np.nan
        return Table(
            dict(zip(self.structure.latent, (scores * self.problem.scale[width:]).T, strict=True)),
            index=source.index(),
        )

    def require_within(self, larger: Self) -> None:
        """Bentler and Satorra's check: the larger model must be able to fit this one's moments exactly."""
        names, others = self.structure.observed, larger.structure.observed
        if odd := sorted(set(names) ^ set(others)):
            raise AblineError(
                f"The models are of different variables: only one has {listing(odd)}. Fix its paths at 0 "
                "instead."
            )
        order = [names.index(name) for name in others]
        own, theirs = self.problem.moments, larger.problem.moments
        alike = np.allclose(own.correlation[np.ix_(order, order)], theirs.correlation, atol=1e-7)
        if own.size != theirs.size or not alike or not np.allclose(own.scale[order], theirs.scale, atol=0):
            raise AblineError(
                f"The fits use different rows or values ({own.size:,} and {count(theirs.size, 'row')})."
            )
        mean, cov = self.implied()
        ideal = Moments.of_complete(own.size, mean.values()[order], cov[np.ix_(order, order)])
        try:
            gap = ideal.saturated_loglik() - ideal.in_raw_units(
                maximise(Problem.of(larger.structure, ideal)).found.loglik
            )
        except AblineError:
            gap = np.inf
        if gap > 1e-7 * own.size:
            raise AblineError(
                "The models are not nested: neither is a special case of the other. Compare them by AIC."
            )

    def test_against(self, smaller: Self, largest: Self) -> Test:
        statistic, df = (smaller.indices[name] - self.indices[name] for name in ("chisq", "df"))
        p_value = float(tails.chi_squared_tail(statistic, df)) if df else np.nan
        warnings = [*smaller.warnings, *self.warnings]
        return Test(
            "Likelihood-ratio test", max(statistic, 0.0), p_value, df, "Chi-squared", warnings=warnings
        )

    @cached_property
    def _every(self) -> tuple[np.ndarray, np.ndarray]:
        """Every parameter and then the defined ones, with a square root of their covariance."""
        own, free = self.estimates, int(self.structure.free.sum())
        values, spread = self.problem.values(self.state.point, self.root)
        return np.append(values, own.values[free:]), np.vstack([spread, own.spread[free:]])

    def _wald(self, values: np.ndarray, spread: np.ndarray, level: float) -> dict[str, Any]:
        names = (*(row.name for row in self.structure.rows), *self.structure.syntax.definitions)
        columns = Estimates(names, values, values, Basis.of_root(spread), 1.0, np.inf).tidy(level)
        for name in ("statistic", "p_value"):
            columns[name][columns["std_error"] == 0] = np.nan
        return columns

    def _standardized(self, point: np.ndarray) -> np.ndarray:
        """As lavaan's `std.all`: a covariance of disturbances becomes their correlation."""
        problem, cells = self.problem, self.problem.cells
        implied, values = problem.implied(point), problem.standard_values(point)
        units = cells.units(np.sqrt(implied.cov.diagonal()))
        own = implied.disturbances.diagonal()
        own, between = np.sqrt(own * np.sign(own.real)), (cells.kind == COVARIANCE) & ~cells.variance
        units[between] = own[cells.target[between]] * own[cells.source[between]]
        values = values / units
        return np.append(values, self.structure.defined(values))
