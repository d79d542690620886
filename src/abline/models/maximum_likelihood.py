"""What every fit from the shared solver has: scores, tests by deviance, and remarks on its maximum."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from abline.formula.design import Batch
from abline.formula.layout import INTERCEPT
from abline.inference.anova import TITLES, comparisons
from abline.inference.estimates import Estimates
from abline.inference.working import StackedWorking
from abline.likelihood.cone import Constraints
from abline.likelihood.problem import Problem, Rows
from abline.likelihood.separation import Separation, find_separation
from abline.likelihood.solve import Maximum, solve
from abline.models import testing
from abline.models.abilities import Deletion, Response, Scores
from abline.models.fit import Fit, ResponseFit
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test
from abline.results.remark import Remark
from abline.results.table import Table
from abline.results.wording import count, listing

SEPARATION_MEND = (
    "Merge rare levels, or gather more rows; anova() gives likelihood-ratio tests, which still hold."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LikelihoodFit(ResponseFit, Scores, Deletion):
    maximum: Maximum

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "maximum", self.maximum.released())

    @property
    def separation(self) -> Separation | None:
        return self.maximum.separation

    def separated(self, batch: Batch) -> np.ndarray:
        """Which rows have an outcome that the fit rules out."""
        if self.separation is None:
            return np.zeros(len(batch), dtype=bool)
        return Constraints.of(self.maximum.problem).moved(self.separation.directions, batch)

    def test_terms(self, type: int | None) -> Table:
        """The analysis of deviance: each term's fall in deviance, from fits with and without it."""
        if self.covariance.robust:
            return super().test_terms(type)
        layout, own = self.sample.design.layout, self.estimation
        problem = replace(
            self.maximum.problem, sample=self.sample.cached(), dropped=None, penalty=None, ridge=0.0
        )

        @cache
        def fitted(columns: tuple[int, ...]) -> tuple[float, int]:
            if len(columns) == len(layout.names):
                return own.deviance, self.maximum.frame.rank
            try:
                return self.deviance_of(replace(problem, columns=columns))
            except AblineError:
                return math.nan, len(columns)

        gains, degrees = [], []
        for term, present, _ in comparisons(layout, type or 1):
            (before, fewer), (after, more) = (
                fitted(tuple(present)),
                fitted(tuple(sorted([*present, *term.columns]))),
            )
            degrees.append(more - fewer)
            gains.append(max(before - after, 0.0) if more > fewer else 0.0)
        tests = [testing.deviance_test(gain, df, own) for gain, df in zip(gains, degrees, strict=True)]
        columns = {
            "term": [*(term.label for term in layout.terms), "Residuals"],
            "df": [*degrees, own.df_residual],
            "deviance": [*gains, own.deviance],
            "statistic": [*(test.statistic for test in tests), math.nan],
            "p_value": [*(test.p_value for test in tests), math.nan],
        }
        notes = [] if all(degrees) else ["A term with no degrees of freedom is aliased with others."]
        if np.isnan(gains).any():
            notes.append("A blank deviance needs a smaller model that could not be fitted.")
        if own.compared_by == "likelihood":
            notes.append("θ is held at its estimate; ab.anova of two fits estimates it for each.")
        statistic, tail = ("LR Chisq", "Pr(>Chisq)") if own.estimates.uses_z else ("F value", "Pr(>F)")
        headers = {"term": "", "df": "Df", "deviance": "Deviance", "statistic": statistic, "p_value": tail}
        title = f"Analysis of deviance of {self.sample.design.response} ({TITLES[type or 1]})"
        return Table(columns, title=title, headers=headers, notes=notes, stars=True, blank="")

    def deviance_of(self, smaller: Problem) -> tuple[float, int]:
        """The least deviance of a problem with fewer columns, and their rank."""
        maximum = solve(smaller)
        return maximum.point.deviance if maximum.point.converged else math.nan, maximum.frame.rank

    def overall_test(self, null_deviance: float) -> Test:
        """That every coefficient but the intercepts is zero."""
        own, intercepts = self.estimation, self.intercepts()
        if self.covariance.robust or own.compared_by != "deviance":
            return self.estimates.overall_test(intercepts)
        gain = null_deviance - own.deviance if own.converged else math.nan
        return testing.deviance_test(gain, self.maximum.frame.rank - len(intercepts), own)


class StackedDeletion(Response, Scores, Deletion):
    """For several linear predictors, whose normalised residuals are quantile residuals."""

    @abstractmethod
    def working(self, batch: Batch) -> StackedWorking: ...

    def deletion(self, batch: Batch) -> dict[str, np.ndarray]:
        """From one Newton step without each row (Lesaffre and Albert, 1989)."""
        basis, residual = self.estimates.basis, self.normalised_residual(batch)
        leverage, changes = self.working(batch).without_each(basis)
        squares = np.square(changes).sum(axis=1)
        return {
            "leverage": leverage,
            "std_residual": residual,
            "student_residual": residual,
            "cooks_d": squares / basis.rank,
            "dffits": np.sqrt(squares),
        }

    def row_statistics(self, batch: Batch) -> dict[str, np.ndarray]:
        found = self.deletion(batch)
        return {
            "quantile_residual": found["std_residual"],
            "leverage": found["leverage"],
            "cooks_d": found["cooks_d"],
        }

    def deletion_changes(self, batch: Batch) -> np.ndarray:
        own = self.estimation.estimates
        return self.working(batch).without_each(own.basis)[1] @ own.basis.root.T / own.se


def scores_at(maximum: Maximum, batch: Batch) -> tuple[Rows, np.ndarray, np.ndarray]:
    """A batch's rows, and their scores and information at the maximum, times the prior weights."""
    problem, point = replace(maximum.problem, margin=0.0), maximum.point
    rows = problem.all_rows(batch)
    with np.errstate(all="ignore"):
        scores, weights = problem.loss.scoring(
            rows.y, rows.x.times(point.centred, point.frame.origin) + rows.offset
        )
        scores, weights = scores * rows.prior, weights * rows.prior
    if problem.dropped:
        scores, weights = np.where(problem.dropped(rows.x), 0.0, [scores, weights])
    return rows, scores, weights


def convergence_remarks(maximum: Maximum) -> list[Remark]:
    point = maximum.point
    if point.converged:
        return []
    mend = "Raise max_iterations, or try" if point.iterations >= maximum.problem.max_iterations else "Try"
    text = (
        f"The fit did not converge in {count(point.iterations, 'iteration')}: these coefficients do not "
        f"maximise the likelihood, and have no standard errors. {mend} another link or a simpler model."
    )
    return [Remark.warning("not_converged", text, iterations=point.iterations)]


def separation_remarks(
    maximum: Maximum, estimates: Estimates, what: str, other_terms: Mapping[str, Sequence[int]] | None = None
) -> list[Remark]:
    """`what` the terms predict, such as "y perfectly".

    `other_terms` have coefficients but no place in the layout.
    """
    sample, separation, limits = maximum.problem.sample, maximum.separation, estimates.limits
    if separation is None or limits is None:
        return []
    owned = {term.label: estimates.of_columns(term.columns) for term in sample.design.layout.terms}
    owned |= {label: list(places) for label, places in (other_terms or {}).items()}
    # The terms that every separating direction needs or, if those are too few, all that any uses.
    needed, used = (
        [label for label, places in owned.items() if involved[places].any()]
        for involved in (np.isinf(limits), estimates.separated)
    )
    if needed and needed != used and not _suffice(maximum.problem, needed, separation.rows):
        needed = []
    terms, rows = needed or used or [INTERCEPT], sample.census.used
    where = "every row" if separation.rows == rows else f"{separation.rows:,} of {count(rows, 'row')}"
    complete = separation.rows == rows and maximum.point.deviance < 0.01  # a tie would cost more
    subject = f"{terms[0]} predicts" if len(terms) == 1 else f"{listing(terms)} together predict"
    cause = f"{subject} {what} in {where}"
    if complete and maximum.survey.mean in (0, 1) and not maximum.problem.loss.stacked:
        cause = f"{sample.design.response} has the same outcome in every row"
    names, fates = np.array(estimates.names), []
    for chosen, fate in (
        (np.isinf(limits), "infinite"),
        (estimates.separated & np.isnan(limits), "undetermined (NaN)"),
    ):
        if chosen.any():
            fates.append(f"{listing(names[chosen])} {'is' if chosen.sum() == 1 else 'are'} {fate}")
    story = (
        f"There is {'complete' if complete else 'quasi-complete'} separation: {cause}, so "
        f"{', and '.join(fates)}."
    )
    if not complete and not estimates.separated.all():
        rest = "finite" if separation.rows == rows else "estimated from the rest of the data"
        story += f" The other coefficients are {rest}."
    return [
        Remark.warning(
            "separation", f"{story} {SEPARATION_MEND}", story=story, terms=terms, rows=separation.rows
        )
    ]


def _suffice(problem: Problem, labels: Sequence[str], rows: int) -> bool:
    """Whether these terms by themselves separate so many rows. Those outside the layout are taken to."""
    layout = problem.sample.design.layout
    terms = [term for term in layout.terms if term.label in labels]
    if len(terms) < len(labels):
        return True
    columns = [0] if layout.intercept else []
    columns += [column for term in terms for column in term.columns]
    found = find_separation(replace(problem, columns=columns, dropped=None, penalty=None))
    return found is not None and found.rows == rows


def ratio_table(fit: Fit, title: str, level: float) -> Table:
    """The exponential of each slope and of its interval."""
    tidy, intercepts = fit.tidy(level), fit.intercepts()
    slopes = [place for place in range(len(fit.reported())) if place not in intercepts]
    with np.errstate(over="ignore"):
        columns = {key: np.exp(tidy[key][slopes]) for key in ("estimate", "conf_low", "conf_high")}
    tail = 50 * (1 - level)
    headers = {"term": "", "estimate": "Ratio", "conf_low": f"{tail:.4g}%", "conf_high": f"{100 - tail:.4g}%"}
    columns = {"term": tidy["term"][slopes], **columns, "p_value": tidy["p_value"][slopes]}
    return Table(columns, title=title, headers=headers, notes=tidy.notes)
