"""What the models of zeros and limits share: all but their loss, their start and their names."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from abline.formula.design import MAIN, Batch
from abline.formula.layout import INTERCEPT
from abline.formula.rows import naming_rows
from abline.formula.sample import Sample
from abline.inference.estimates import Estimates
from abline.likelihood.boundary import Supremum, supremum
from abline.likelihood.limited import Limited, TwoPart
from abline.likelihood.links import LINKS
from abline.likelihood.newton import Point, newton
from abline.likelihood.solve import WARM_STEPS
from abline.models.estimation import Estimation, Likelihood
from abline.models.limited.fit import LimitedFit
from abline.models.limited.predictor import LimitedPredictor
from abline.models.limited.rows import Columns, Guess, PartsProblem, outcome, point_of
from abline.models.model import Member, Model
from abline.models.precision import wants_precise_columns
from abline.models.remarks import basis_warnings
from abline.numerics.solution import Basis
from abline.results.errors import AblineError, require_count
from abline.results.remark import Remark
from abline.results.wording import count, listing


class Tally(NamedTuple):
    """The rows at each limit, the weights of all rows and of those between, and the total of the latter."""

    at_left: int
    at_right: int
    weight: float
    inner_weight: float
    inner_total: float


@dataclass(frozen=True, eq=False, kw_only=True)
class LimitedModel(Model[LimitedFit]):
    """
    Attributes:
        prefixes: Of the coefficients' names, for each part.
    """

    many_passes = True
    prefixes: ClassVar[Mapping[str, str]] = {MAIN: ""}

    max_iterations: int = 200

    def __post_init__(self) -> None:
        require_count("max_iterations", self.max_iterations)

    @property
    @abstractmethod
    def variant(self) -> str:
        """Its family or its limits, in words."""

    @abstractmethod
    def sides(self, batch: Batch) -> np.ndarray:
        """−1 at the lower limit, 1 at the upper, and else 0. Raise for a response that is out of range."""

    @abstractmethod
    def loss(self, rows: Sample, tally: Tally) -> Limited:
        """Raise if the response does not suit it."""

    @abstractmethod
    def guesses(self, rows: Sample, loss: Limited, tally: Tally, columns: Columns) -> list[Guess]:
        """A start for each of the loss's linear predictors."""

    @abstractmethod
    def reviewed(
        self, found: Supremum, predictor: LimitedPredictor, rows: Sample, tally: Tally
    ) -> list[Remark]:
        """What to say of the limits that it reached. Raise if the likelihood has no bound."""

    @property
    def title(self) -> str:
        return f"{self.kind} ({self.variant}): {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        return {Member.ORIGINAL_SCALE: "smearing needs additive errors"}

    def alias_remarks(self, names: Sequence[str], frame: Basis, rows: Sample) -> list[Remark]:
        return basis_warnings(names, frame)

    def search(
        self, rows: Sample, loss: Limited, tally: Tally, columns: Columns, start: Point | None = None
    ) -> Supremum:
        problem = PartsProblem(sample=rows, loss=loss, within=columns, max_iterations=self.max_iterations)
        if start and not (start.frame.aliases or start.frame.precise or start.collapsed):
            brief = replace(problem, max_iterations=min(self.max_iterations, WARM_STEPS))
            point = newton(brief, replace(start, iterations=0), until_collapse=True)
            if point.converged and not point.collapsed:
                return Supremum(point, np.zeros(len(point.values), dtype=bool), point.values)
        return supremum(problem, point_of(self.guesses(rows, loss, tally, columns)))

    def fit(self, sample: Sample, start: LimitedFit | None = None) -> LimitedFit:
        rows, layouts = sample.cached(), sample.design.layouts
        names = tuple(prefix + name for part, prefix in self.prefixes.items() for name in layouts[part].names)
        if not all(layouts[part].names for part in self.prefixes):
            raise AblineError(f"Each part of {self.verb} needs a term or an intercept.")
        with naming_rows(sample.source):
            tally = Tally(*rows.total(self._tally))
        loss, used = self.loss(rows, tally), sample.census.used
        warm = start.supremum.point if start and start.estimates.names == names else None
        found = self.search(rows, loss, tally, {}, warm)
        point = found.point
        if wants_precise_columns(sample, point.frame):
            return self.fit(sample.precisely())
        estimates = _estimates(found, names, len(layouts[MAIN].names))
        link = LINKS["log" if isinstance(loss, TwoPart) else "identity"]
        predictor = LimitedPredictor(sample.design, estimates, link=link, loss=loss)
        remarks = [*self.reviewed(found, predictor, rows, tally), *self._convergence(point)]
        loglik, *expected = rows.total(lambda batch: _totals(predictor, batch))
        estimation = Estimation(
            estimates,
            used - point.frame.rank,
            (*self.alias_remarks(names, point.frame, rows), *remarks),
            dispersion=1.0,
            deviance=-2 * loglik,
            likelihood=Likelihood(loglik, point.frame.rank, used),
            compared_by="likelihood",
            converged=point.converged,
            iterations=point.iterations + 1,
        )
        return LimitedFit(
            model=self,
            sample=sample,
            estimation=estimation,
            predictor=predictor,
            supremum=found,
            tally=tally,
            expected=tuple(expected),
        )

    def _tally(self, batch: Batch) -> tuple[int, int, float, float, float]:
        sides, weights = self.sides(batch), np.broadcast_to(outcome(batch).prior, len(batch))
        inner = weights * (sides == 0)
        return int((sides < 0).sum()), int((sides > 0).sum()), weights.sum(), inner.sum(), inner @ batch.y

    def _convergence(self, point: Point) -> list[Remark]:
        if point.converged:
            return []
        mend = "Raise max_iterations, or try" if point.iterations >= self.max_iterations else "Try"
        text = (
            f"The fit did not converge in {count(point.iterations, 'iteration')}: these coefficients do not "
            f"maximise the likelihood, and have no standard errors. {mend} a simpler model."
        )
        return [Remark.warning("not_converged", text, iterations=point.iterations)]


def _estimates(found: Supremum, names: tuple[str, ...], main: int) -> Estimates:
    """The shape or scale keeps its coordinate in the basis, so every covariance allows for its error."""
    point, size = found.point, len(names)
    basis = replace(point.basis, root=point.basis.root[:size])
    values, lost = np.where(basis.kept, point.values[:size], np.nan), found.lost[:size]
    owners = np.array(
        [k if k < main else 0 if name.endswith(INTERCEPT) else -1 for k, name in enumerate(names)]
    )
    estimates = Estimates(
        names, values, point.centred, basis, 1.0 if point.converged else math.nan, math.inf, owners=owners
    )
    if not lost.any():
        return estimates
    limits = np.where(lost, found.limits[:size], values)
    return replace(estimates, values=np.where(lost, np.nan, values), unknown=lost, limits=limits)


def _totals(predictor: LimitedPredictor, batch: Batch) -> tuple[float, float, float]:
    """The log-likelihood, and the expected rows at each limit."""
    with np.errstate(all="ignore"):
        eta = predictor.linear(batch)
        loglik = np.sum(outcome(batch).prior * predictor.loss.log_likelihood(batch.y, eta))
        shares = predictor.loss.components(eta)
    left = shares["p_zero"] if "p_zero" in shares else shares["p_left"]
    return float(loglik), float(left.sum()), float(np.sum(shares.get("p_right", 0.0)))


def separation_remarks(estimates: Estimates, places: Sequence[int], cause: str, mend: str) -> list[Remark]:
    """On those of some coefficients that have no finite estimate."""
    lost = [place for place in places if estimates.separated[place]]
    if not lost:
        return []
    names = [estimates.names[place] for place in lost]
    story = (
        f"There is separation: {cause}, so {listing(names)} {'has' if len(lost) == 1 else 'have'} no finite "
        "estimate."
    )
    if not estimates.separated.all():
        story += " The other coefficients are those of that limit."
    return [Remark.warning("separation", f"{story} {mend}", story=story, terms=names)]
