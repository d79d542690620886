"""What the models of several outcomes share: all but their loss and their coefficients' names."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar, cast

import numpy as np

from abline.data.source import Source
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Call
from abline.formula.terms import MOST_COLUMNS
from abline.likelihood.categories import Categorical
from abline.likelihood.links import LINKS
from abline.likelihood.problem import Problem
from abline.likelihood.solve import solve
from abline.models.categories.fit import CategoryFit, CategoryPredictor
from abline.models.categories.outcomes import OUTCOME, Outcomes, level_names
from abline.models.estimation import Estimation, Likelihood
from abline.models.maximum_likelihood import convergence_remarks, separation_remarks
from abline.models.model import Member, Model
from abline.models.precision import wants_precise_columns
from abline.models.remarks import basis_warnings
from abline.results.errors import AblineError, require_count
from abline.results.remark import Remark
from abline.results.wording import listing

C = TypeVar("C", bound=CategoryFit)


@dataclass(frozen=True, eq=False, kw_only=True)
class CategoryModel(Model[C]):
    many_passes = True
    fit_type: ClassVar[type[CategoryFit]] = CategoryFit

    levels: Sequence[str] | None = None
    max_iterations: int = 100

    def __post_init__(self) -> None:
        require_count("max_iterations", self.max_iterations)
        if self.levels is not None:
            object.__setattr__(self, "levels", list(level_names(self.levels)))

    @abstractmethod
    def loss(self, sample: Sample, outcomes: Outcomes) -> Categorical:
        """Raise if the formula or the response does not suit it."""

    @abstractmethod
    def coefficients(self, columns: Sequence[str], outcomes: Sequence[str]) -> list[tuple[str, int]]:
        """Each coefficient's name, and its column of the model matrix."""

    @property
    def lacks(self) -> Mapping[Member, str]:
        return {
            Member.PREDICTION_INTERVALS: "the response is an outcome. predict gives the probability of each",
            Member.ORIGINAL_SCALE: "it predicts the probability of each outcome",
        }

    def specification(self, source: Source) -> Specification:
        response = self.parsed.response
        if isinstance(response, Call) and response.function == "cbind":
            raise AblineError(
                f"The response must be one column of outcomes, not {response.text}. For counts, give each "
                "outcome a row of its own, and name the column of counts as frequency."
            )
        return Specification(self.parsed, groups={OUTCOME: response} if response else {}, response="any")

    def fit(self, sample: Sample, start: C | None = None) -> C:
        outcomes, rows = Outcomes.of(sample.design, self.levels), sample.cached()
        totals, loss = outcomes.totals(rows), self.loss(sample, outcomes)
        if not totals.all():
            raise AblineError(
                f"No row here has the outcome {listing(np.array(outcomes.names)[totals == 0])}."
            )
        owners = self.coefficients(sample.design.layout.names, outcomes.names)
        if not 0 < len(owners) <= MOST_COLUMNS:
            raise AblineError(
                f"The model has {len(owners):,} coefficients, and must have from 1 to {MOST_COLUMNS:,}."
            )
        shares, names = totals / totals.sum(), tuple(name for name, _ in owners)
        if len(set(names)) < len(names):
            raise AblineError(
                "Two coefficients would have one name. Rename the outcome that has a : or | in it."
            )
        problem = Problem(
            sample=rows,
            loss=loss,
            outcome=outcomes,
            constants=loss.constants(shares),
            max_iterations=self.max_iterations,
        )
        maximum = solve(problem, start.maximum.point if start and start.estimates.names == names else None)
        if wants_precise_columns(sample, maximum.frame):
            return self.fit(sample.precisely())
        reported = maximum.recombined(loss.intercepts).with_limits()
        estimates = replace(reported.estimates(names), owners=np.array([column for _, column in owners]))
        remarks = [
            *self._unused_levels(outcomes),
            *basis_warnings(names, maximum.frame),
            *separation_remarks(
                reported, estimates, f"the absence of an outcome of {sample.design.response}"
            ),
            *convergence_remarks(maximum),
        ]
        point, used = maximum.point, sample.census.used
        estimation = Estimation(
            estimates,
            used - maximum.frame.rank,
            tuple(remarks),
            dispersion=1.0,
            deviance=point.deviance,
            likelihood=Likelihood(-point.deviance / 2, maximum.frame.rank, used),
            compared_by="deviance",
            converged=point.converged,
            iterations=point.iterations + 1,
        )
        predictor = CategoryPredictor(
            sample.design,
            estimates,
            link=LINKS["logit"],
            outcomes=outcomes.names,
            estimand="probability",
            loss=loss,
        )
        fit = self.fit_type(
            model=self,
            sample=sample,
            estimation=estimation,
            predictor=predictor,
            maximum=maximum,
            totals=totals,
        )
        return cast(C, fit)

    def _unused_levels(self, outcomes: Outcomes) -> list[Remark]:
        unused = [level for level in self.levels or () if level not in outcomes.names]
        text = f"No usable row has {listing(map(repr, unused))}, so the model has no such outcome."
        return [Remark.note("unused_outcomes", text, levels=unused)] if unused else []
