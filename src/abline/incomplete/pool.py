"""One fit from the fits to several imputations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np

from abline.data.source import Source
from abline.formula.design import Batch
from abline.formula.rows import new_rows
from abline.formula.sample import Sample
from abline.incomplete import rubin
from abline.incomplete.bent import bent_terms
from abline.inference.anova import TITLES
from abline.inference.estimates import Estimates
from abline.models.abilities import Derived, Parts
from abline.models.estimation import Estimation
from abline.models.fit import Fit
from abline.models.maximum_likelihood import ratio_table
from abline.models.model import Member, Model
from abline.models.prediction import IntervalRequest, predictor_of, undone_interval
from abline.models.record import Statistics
from abline.numerics import tails
from abline.numerics.solution import Basis
from abline.results.errors import AblineError
from abline.results.hypothesis_test import Test
from abline.results.remark import Remark
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import listing

ONE_AT_A_TIME = "it belongs to one filled table, so take it from each of .fits"


@long("Pooling")
def pool(fits: Iterable[Fit]) -> PooledFit:
    """Combine fits of one model to several imputations, by Rubin's rules."""
    return _of_unknown_tables(fits).announced()


def _of_unknown_tables(fits: Iterable[Fit]) -> PooledFit:
    """The fits do not say how their tables were filled, which matters for a curve or an interaction."""
    fit = pooled(fits)
    if not (bent := bent_terms(fit.fits[0])):
        return fit
    text = (
        f"Unless the tables were imputed to agree with {listing(bent)}, the estimates may be biased, and "
        "intervals may not cover. An imputation's datasets are not, by any method; its fit(model, formula) "
        "draws the gaps again to agree, where it can."
    )
    return replace(fit, context=(Remark.warning("imputation", text),))


def pooled(fits: Iterable[Fit]) -> PooledFit:
    """Rubin's rules alone, without raising warnings."""
    fits = tuple(fits) if isinstance(fits, Iterable) else ()
    _require_alike(fits)
    fits = _in_one_basis(fits)
    first, m = fits[0], len(fits)
    values = np.array([fit.estimates.values for fit in fits])
    found = rubin.combine(values, np.square([fit.estimates.se for fit in fits]), _complete_df(fits))
    known = np.isfinite(found["variance"])
    within = np.hstack([fit.estimates.spread for fit in fits]) / np.sqrt(m)
    between = (values - found["estimate"]).T * np.sqrt((1 + 1 / m) / (m - 1))
    basis = Basis.of_root(_compressed(np.hstack([within, between]), known))
    # A coefficient without a variance must not make the smallest df, which intervals use, undefined.
    df = np.where(known, found["df"], np.max(found["df"][known], initial=1.0))
    centred = np.nan_to_num(found["estimate"])
    estimates = PooledEstimates(
        first.estimates.names,
        found["estimate"],
        centred,
        basis,
        1.0,
        df,
        first.estimates.covariance,
        unknown=~known,
        owners=first.estimates.owners,
        each=values,
        within=_compressed(within, known),
        complete_df=_complete_df(fits),
        fmi=found["fmi"],
    )
    return PooledFit(
        model=PooledModel(formula=first.formula, inner=first.model, m=m),
        sample=first.sample,
        estimation=Estimation(estimates, first.estimation.df_residual, tuple(_gathered(fits))),
        predictor=None,
        covariance=first.covariance,
        fits=fits,
        fmi=found["fmi"],
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledModel(Model):
    verb = "pool"
    kind = "Pooled fit"

    inner: Model
    m: int

    @property
    def text(self) -> str:
        return self.inner.text

    @property
    def title(self) -> str:
        return f"{self.inner.title}, pooled over {self.m} imputations"

    @property
    def lacks(self) -> Mapping[Member, str]:
        return {
            **self.inner.lacks,
            **dict.fromkeys((Member.ROW_STATISTICS, Member.DELETION), ONE_AT_A_TIME),
            Member.BOOTSTRAP: "each resample would need its own imputations",
            Member.SENSITIVITY: "the imputation has one, as in imputation.sensitivity(ab.lm, formula)",
        }

    def options(self) -> dict[str, object]:
        return self.inner.options()

    def fit(self, sample: Sample, start: Fit | None = None) -> NoReturn:
        raise AblineError("A pooled fit comes from its imputations, and cannot be fitted to one table.")


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledEstimates(Estimates):
    """Joint tests are the pooled Wald test that is known as D1.

    Attributes:
        each: The estimates from each imputation: (m, p).
        within: A square root of the average of their own covariances.
        complete_df: Each coefficient's degrees of freedom if nothing were missing.
    """

    each: np.ndarray
    within: np.ndarray
    complete_df: np.ndarray
    fmi: np.ndarray

    def tidy(self, level: float = 0.95) -> dict[str, np.ndarray]:
        return super().tidy(level) | {"fmi": self.fmi.copy()}

    def denominator_df(self, contrasts: np.ndarray) -> float:
        return float(np.ravel(self.test("", contrasts).df or np.nan)[-1])

    def test(
        self, method: str, contrasts: np.ndarray, targets: np.ndarray | float = 0.0, given: int = 0
    ) -> Test:
        """The test of the contrasts after the first `given`, which are assumed to hold."""
        k, triangle = len(contrasts) - given, np.linalg.qr((contrasts @ self.within).T).R
        sizes = np.linalg.norm(triangle, axis=0)
        if not k or len(triangle) < len(contrasts) or (np.abs(triangle.diagonal()) <= 1e-13 * sizes).any():
            return Test(method, np.nan, np.nan, (k, np.nan), "F")
        distances = np.nan_to_num(self.each) @ contrasts.T - targets
        standard = np.linalg.solve(triangle.T, distances.T)[given:].T
        complete_df = np.min(self.complete_df[contrasts[given:].any(axis=0)])
        statistic, df = rubin.joint_test(standard, float(complete_df))
        return Test(method, statistic, float(tails.f_tail(statistic, k, df)), (k, df), "F")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledFit(Fit, Parts, Derived):
    """The average of `fits`, with a covariance that adds their disagreement.

    Attributes:
        fits: The fit to each filled table.
        fmi: For each coefficient, the fraction of its information that is missing.
    """

    fits: tuple[Fit, ...]
    fmi: np.ndarray

    def statistics(self) -> Statistics:
        """A likelihood cannot be averaged, so there is none. R² is averaged on Fisher's scale."""
        each = [fit.statistics() for fit in self.fits]
        found = {"nobs": each[0]["nobs"], "df_residual": each[0]["df_residual"], "m": len(each)}
        if "sigma" in each[0]:
            found["sigma"] = float(np.sqrt(np.mean([own["sigma"] ** 2 for own in each])))
        for key in [key for key in ("r2", "adj_r2") if key in each[0]]:
            shares = np.array([own[key] for own in each])
            inside = ((shares > 0) & (shares < 1)).all()
            found[key] = float(np.tanh(np.arctanh(np.sqrt(shares)).mean()) ** 2 if inside else shares.mean())
        return found | {"fmi": float(np.fmax.reduce(self.fmi))}

    def ratios(self, level: float = 0.95) -> Table:
        """Odds, rate or risk ratios, if its fits have them: the pooled estimates, exponentiated."""
        own = getattr(self.fits[0], "ratios", None) or self.refuse("ratios", f"{self.fits[0].verb} has none")
        first = own(level)
        table = ratio_table(self, first.title, level)
        rows = np.isin(table["term"], first["term"])
        columns = {name: table[name][rows] for name in table}
        return Table(columns, title=table.title, headers=table.headers, notes=table.notes)

    def joined(self, values: Callable[[Fit], np.ndarray]) -> np.ndarray:
        """The average over the imputations."""
        return _same_rows([values(fit) for fit in self.fits]).mean(axis=0)

    def joined_predictions(self, new: Source | None, original_scale: bool, population: bool) -> np.ndarray:
        """The average of each fit's own prediction, taken on the scale of any link."""
        each = self.joined(lambda fit: fit.predict(new, original_scale, population=population))
        predictor = predictor_of(self.fits[0])
        if original_scale or predictor.outcomes:
            return each
        eta = self.joined(lambda fit: _linear(fit, new, population, False)[:, 0])
        return np.where(np.isnan(each), np.nan, predictor.link.inverse(eta))

    def joined_intervals(self, request: IntervalRequest) -> Table:
        """Each row's prediction, pooled by Rubin's rules on the scale on which its interval is symmetric."""
        first, parts = predictor_of(self.fits[0]), []
        for fit in self.fits:
            own = fit.interval(**vars(replace(request, original_scale=False)))
            critical = tails.critical(request.level, np.fmin.reduce(np.ravel(fit.estimates.df)))
            if first.outcomes:
                centre, upper = first.link(own["estimate"]), first.link(own["upper"])
                part = np.column_stack([centre, np.square((upper - centre) / critical)])
            else:
                part = _linear(fit, request.new, request.population, True)
                if request.kind == "prediction":
                    part[:, 1] = np.square((own["upper"] - own["lower"]) / 2 / critical)
            parts.append(np.where(np.isnan(own["estimate"])[:, None], np.nan, part))
        if request.kind == "prediction" and first.link.name != "identity":
            self.refuse(Member.PREDICTION_INTERVALS.value, f"under a link, {ONE_AT_A_TIME}")
        moments = _same_rows(parts)
        found = rubin.combine(moments[..., 0], moments[..., 1], np.min(_complete_df(self.fits)))
        bounds = first.bounds(
            found["estimate"], tails.critical(request.level, found["df"]) * np.sqrt(found["variance"])
        )
        columns = {name: own[name] for name in own} | dict(
            zip(("estimate", "lower", "upper"), bounds.T, strict=True)
        )
        table = Table(columns, notes=own.notes, index=own.index)
        return undone_interval(self, table, request, self.fits[0]) if request.original_scale else table

    def test_terms(self, type: int | None) -> Table:
        """A pooled Wald test of each term: `term df df_residual statistic p_value`."""
        table = super().test_terms(type)
        table.title = f"Pooled Wald tests ({TITLES[type or 1]})"
        return table

    @property
    def comparison_df(self) -> float:
        return self.fits[0].comparison_df

    def reported(self) -> Sequence[str]:
        return self.fits[0].reported()

    def require_within(self, larger: Self) -> None:
        if len(self.fits) != len(larger.fits) or self.fits[0].verb != larger.fits[0].verb:
            raise AblineError(
                "Pooled fits can be compared only if they are of one kind, on the same imputations."
            )
        for own, other in zip(self.fits, larger.fits, strict=True):
            own.comparable().require_within(other.comparable())

    @long("Fitting each imputation")
    def rebuilt(self, change: Callable[[Fit], Fit]) -> Self:
        return _of_unknown_tables(map(change, self.fits))  # type: ignore[return-value]


def _require_alike(fits: Sequence[Any]) -> None:
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise AblineError("pool takes a list of at least two fits, one to each imputation.")
    if len(verbs := dict.fromkeys(fit.verb for fit in fits)) > 1:
        raise AblineError(f"The fits are of different kinds ({listing(verbs)}), so they cannot be pooled.")
    if len(formulas := dict.fromkeys(fit.formula for fit in fits)) > 1:
        raise AblineError(
            f"The fits are of different models ({listing(formulas, most=3)}), so cannot be pooled."
        )
    names = [fit.estimates.names for fit in fits]
    if len(set(names)) > 1:
        odd = sorted(set().union(*names) - set(names[0]).intersection(*names))
        raise AblineError(
            "The fits do not have the same coefficients in the same order "
            f"({listing(odd) or 'the order differs'}), so they cannot be pooled. Give their factors the same "
            "levels, merging rare ones."
        )
    if not any(np.isfinite(fit.estimates.se).any() for fit in fits):
        raise AblineError(
            f"These fits from {fits[0].verb} have no standard errors, which Rubin's rules need."
        )


def _in_one_basis(fits: Sequence[Fit]) -> tuple[Fit, ...]:
    """Refitted with the first's knots and centres, without which their coefficients mean different things."""
    rules = fits[0].sample.design.scope.rules

    def shared(sample: Sample) -> Sample:
        return sample.under(replace(sample.design, scope=replace(sample.design.scope, rules=rules)))

    return tuple(
        fit if not rules or fit.sample.design.scope.rules is rules else fit.refit(shared) for fit in fits
    )


def _complete_df(fits: Sequence[Fit]) -> np.ndarray:
    """For each coefficient. As in mice, a model with z tests counts its rows less its coefficients."""
    first = fits[0].estimates
    df = np.mean([np.broadcast_to(fit.estimates.df, len(first.names)) for fit in fits], axis=0)
    return np.where(np.isfinite(df), df, max(fits[0].statistics()["nobs"] - first.basis.rank, 1))


def _compressed(spread: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A square root of the same covariance with few columns, and zero rows where that is not known."""
    triangle = np.linalg.qr(spread[known].T).R
    root = np.zeros((len(spread), len(triangle)))
    root[known] = triangle.T
    return root


def _gathered(fits: Sequence[Fit]) -> Iterator[Remark]:
    """What the fits say, besides what all say of their rows. Those of one code that differ are given once."""
    by_code: dict[str, list[list[Remark]]] = {}
    for fit in fits:
        for code in dict.fromkeys(remark.code for remark in fit.remarks):
            by_code.setdefault(code, []).append([remark for remark in fit.remarks if remark.code == code])
    for first, *others in by_code.values():
        alike = len(others) + 1 == len(fits) and all(
            [r.text for r in own] == [r.text for r in first] for own in others
        )
        yield from (
            first if alike else (r.about(f"In {len(others) + 1} of the imputations, such as") for r in first)
        )


def _linear(fit: Fit, new: Source | None, population: bool, with_variance: bool) -> np.ndarray:
    """Rows × the linear predictor and its variance."""
    predictor = predictor_of(fit).targeting(population, new_row=False)

    def moments(batch: Batch) -> np.ndarray:
        variance = predictor.variance(batch, fit.estimates)[0] if with_variance else np.zeros(len(batch))
        return np.column_stack([predictor.linear(batch), variance])

    values = (fit.sample if new is None else new_rows(predictor.needs, new)).per_row(moments)
    return values if values.ndim == 2 else np.column_stack([values, values])


def _same_rows(parts: Sequence[np.ndarray]) -> np.ndarray:
    if len({len(part) for part in parts}) > 1:
        raise AblineError(
            "The pooled fits are to tables of different lengths, so their rows cannot be averaged."
        )
    return np.array(parts)
