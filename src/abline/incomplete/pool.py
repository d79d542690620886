"""One fit from the fits to several imputations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from abline.data.open import open_source
from abline.formula.design import Batch
from abline.formula.sample import new_rows
from abline.incomplete import rubin
from abline.inference.anova import TITLES, comparisons
from abline.inference.estimates import Estimates
from abline.inference.hypotheses import read_hypotheses
from abline.inference.wald import selecting
from abline.models.fit import Fit, Vcov
from abline.numerics import tails
from abline.numerics.solution import Basis
from abline.results.chart import Chart
from abline.results.document import Block, Page, Section, Text
from abline.results.errors import AblineError, require_choice
from abline.results.finding import Diagnosis
from abline.results.hypothesis_test import Test
from abline.results.seam import reach
from abline.results.table import Table
from abline.results.wording import listing, number

MOST_CHECKED = 5
ONE_AT_A_TIME = "it belongs to one filled table, so take it from each of .fits"


def pool(fits: Iterable[Fit]) -> PooledFit:
    """Combine fits of one model to several imputations, by Rubin's rules."""
    return pooled(fits).announced()


def pooled(fits: Iterable[Fit]) -> PooledFit:
    """`pool`, without raising warnings."""
    fits = tuple(fits) if isinstance(fits, Iterable) else ()
    _require_alike(fits)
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
    estimates = Estimates(
        first.estimates.names,
        found["estimate"],
        centred,
        basis,
        1.0,
        df,
        first.estimates.covariance,
        unknown=~known,
    )
    return PooledFit(
        sample=first.sample,
        estimates=estimates,
        notes=tuple(_gathered([fit.notes for fit in fits])),
        warnings=tuple(_gathered([fit.warnings for fit in fits])),
        fits=fits,
        fmi=found["fmi"],
        within=_compressed(within, known),
    )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledFit(Fit):
    """The average of `fits`, with a covariance that adds their disagreement.

    Attributes:
        fits: The fit to each filled table.
        fmi: For each coefficient, the fraction of its information that is missing.
        within: A square root of the average of the fits' own covariances.
    """

    verb: ClassVar[str] = "pool"
    kind: ClassVar[str] = "Pooled fit"
    default_chart: ClassVar[str] = "coefficients"

    fits: tuple[Fit, ...]
    fmi: np.ndarray
    within: np.ndarray

    @property
    def formula(self) -> str:
        return self.fits[0].formula

    @property
    def title(self) -> str:
        return f"{self.fits[0].title}, pooled over {len(self.fits)} imputations"

    def statistics(self) -> dict[str, Any]:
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

    def tidy(self, level: float = 0.95) -> Table:
        """A row for each coefficient, with Barnard and Rubin's `df` and the missing information, `fmi`."""
        plain = super().tidy(level)
        return Table({name: plain[name] for name in plain} | {"fmi": self.fmi.copy()}, notes=plain.notes)

    def coefficient_blocks(self) -> list[Block]:
        plain = self.estimates.summary_table()
        columns = {name: self.tidy()[name] for name in (*plain.columns[:4], "fmi", *plain.columns[4:])}
        return [Table(columns, title=plain.title, headers=plain.headers, stars=True)]

    def blocks_after(self) -> list[Block]:
        found = self.statistics()
        labels = {"sigma": "Residual standard error", "r2": "R-squared", "adj_r2": "Adjusted R-squared"}
        parts = [
            f"Rows: {found['nobs']:,}",
            *(f"{labels[k]}: {number(found[k])}" for k in labels if k in found),
        ]
        text = "fmi is the share of a coefficient's information that the missing values took."
        if (advised := 10 * np.ceil(10 * found["fmi"])) > 2 * found["m"]:
            text += f" With so much missing, about m={advised:.0f} would make the p-values repeatable."
        return [Text(",  ".join(parts)), Text(text, "aside")]

    @cached_property
    def fitted(self) -> np.ndarray:
        """The average over the imputations."""
        return _same_rows([fit.fitted for fit in self.fits]).mean(axis=0)

    @cached_property
    def residuals(self) -> np.ndarray:
        """The average over the imputations."""
        return _same_rows([fit.residuals for fit in self.fits]).mean(axis=0)

    def predict(self, new: Any = None, original_scale: bool = False) -> np.ndarray:
        """The average of each fit's own prediction, taken on the scale of any link."""
        source = None if new is None else open_source(new)
        each = _same_rows([fit.predict(source, original_scale) for fit in self.fits]).mean(axis=0)
        if original_scale:
            return each
        predictor = _same_rows([_predictor(fit, source, False) for fit in self.fits]).mean(axis=0)[:, 0]
        return np.where(np.isnan(each), np.nan, self.fits[0].inverse_link(predictor))

    def interval_table(self, new: Any, kind: str, level: float, weights: Any) -> Table:
        """Each row's prediction, pooled by Rubin's rules: `estimate lower upper`."""
        source, parts = None if new is None else open_source(new), []
        for fit in self.fits:
            own, part = fit.interval_table(source, kind, level, weights), _predictor(fit, source, True)
            if kind == "prediction":
                reach = (own["upper"] - own["lower"]) / 2
                part[:, 1] = np.square(reach / tails.critical(level, np.min(fit.estimates.df)))
            parts.append(np.where(np.isnan(own["estimate"])[:, None], np.nan, part))
        moments = _same_rows(parts)
        found = rubin.combine(moments[..., 0], moments[..., 1], np.min(_complete_df(self.fits)))
        reach = tails.critical(level, found["df"]) * np.sqrt(found["variance"])
        columns = self.fits[0].bounds(found["estimate"], reach).T
        return Table(dict(zip(("estimate", "lower", "upper"), columns, strict=True)), notes=own.notes)

    def test(self, *hypotheses: Any) -> Test:
        """Test linear hypotheses jointly, by the pooled Wald test that is known as D1."""
        test = super().test(*hypotheses)
        texts = [text for item in hypotheses for text in (item if isinstance(item, list | tuple) else [item])]
        joint = self._joint(test.method, *read_hypotheses(texts, self.estimates.names))
        return replace(test, statistic=joint.statistic, p_value=joint.p_value, df=joint.df)

    def anova(self, type: int = 1) -> Table:
        """A pooled Wald test of each term: `term df df_residual statistic p_value`."""
        require_choice("type", type, (1, 2, 3))
        fit, tests = pooled(own.for_anova(type) for own in self.fits), []
        for term, _, outside in comparisons(fit.term_layout("analysis of variance"), type):
            assumed, tested = selecting(fit.estimates, outside), selecting(fit.estimates, term.columns)
            tests.append(fit._joint(term.label, np.vstack([assumed, tested]), given=len(assumed)))
        df, df_residual = np.array([test.df for test in tests]).reshape(-1, 2).T
        columns = {"term": [test.method for test in tests], "df": df.astype(int), "df_residual": df_residual}
        columns |= {name: [getattr(test, name) for test in tests] for name in ("statistic", "p_value")}
        return Table(columns, title=f"Pooled Wald tests ({TITLES[type]})", stars=True)

    def comparison_df(self) -> float:
        return self.fits[0].comparison_df()

    def denominator_df(self, contrasts: np.ndarray) -> float:
        return float(np.ravel(self._joint("", contrasts).df or np.nan)[-1])

    def require_within(self, larger: Self) -> None:
        if len(self.fits) != len(larger.fits) or self.fits[0].verb != larger.fits[0].verb:
            raise AblineError(
                "Pooled fits can be compared only if they are of one kind, on the same imputations."
            )
        for own, other in zip(self.fits, larger.fits, strict=True):
            own.for_comparison().require_within(other.for_comparison())

    def test_against(self, smaller: Self, largest: Self) -> Test:
        super().test_against(smaller, largest)  # refuses unless the extra coefficients are the difference
        extra = [k for k, name in enumerate(self.estimates.names) if name not in smaller.estimates.names]
        return self._joint("Pooled Wald test", selecting(self.estimates, extra))

    def under_covariance(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None
    ) -> Self:
        return self._repooled([fit.under_covariance(vcov, cluster=cluster, lags=lags) for fit in self.fits])

    def without(self, rows: Any) -> Self:
        return self._repooled([fit.refit(fit.sample.without(rows)) for fit in self.fits]).announced()

    def check(self) -> Diagnosis:
        """The checks of the first few imputations; each finding is one that most of them agree with."""
        each = [fit.check() for fit in self.fits[:MOST_CHECKED]]
        findings = []
        for code in dict.fromkeys(finding.code for diagnosis in each for finding in diagnosis):
            found = [finding for diagnosis in each for finding in diagnosis if finding.code == code]
            usual = Counter(finding.status for finding in found).most_common(1)[0][0]
            findings.append(next(finding for finding in found if finding.status == usual))
        note = (
            f"Each finding is that of one imputation, and its status that of most of the first {len(each)}."
        )
        return Diagnosis(self.title, findings, [note])

    def chart(self, kind: str | None = None, **options: Any) -> Chart:
        if (kind or self.default_chart) == "coefficients":
            return reach("fit_chart")(self, "coefficients", **options)
        chart = self.fits[0].chart(kind, **options)
        return replace(chart, title=f"{chart.title} (first imputation only)")

    def page(self) -> Page:
        diagnosis = self.check()
        checks = Section("Checks", diagnosis.document().blocks, "bad" if diagnosis.concerns else "good")
        return Page(self.title, [Section("Estimates", [*self.document().blocks, self.chart()]), checks])

    def sensitivity(self) -> Table:
        self.refuse(
            "sensitivity table", "the imputation has one, as in imputation.sensitivity(ab.lm, formula)"
        )

    def augment(self) -> Table:
        self.refuse("table of rows", ONE_AT_A_TIME)

    def dfbetas(self) -> Table:
        self.refuse("table of rows", ONE_AT_A_TIME)

    def _repooled(self, fits: Sequence[Fit]) -> Self:
        """Other fits to the same imputations, keeping what was said of the imputation itself."""
        new, old = pooled(fits), pooled(self.fits)
        notes = (*new.notes, *(note for note in self.notes if note not in old.notes))
        warnings = (*new.warnings, *(warning for warning in self.warnings if warning not in old.warnings))
        return replace(new, notes=notes, warnings=warnings)  # type: ignore[return-value]

    def _joint(self, name: str, contrasts: np.ndarray, targets: Any = 0.0, given: int = 0) -> Test:
        """The test of the contrasts after the first `given`, which are assumed to hold."""
        k, triangle = len(contrasts) - given, np.linalg.qr((contrasts @ self.within).T).R
        sizes = np.linalg.norm(triangle, axis=0)
        if not k or len(triangle) < len(contrasts) or (np.abs(triangle.diagonal()) <= 1e-13 * sizes).any():
            return Test(name, np.nan, np.nan, (k, np.nan), "F")
        distances = np.nan_to_num([fit.estimates.values for fit in self.fits]) @ contrasts.T - targets
        standard = np.linalg.solve(triangle.T, distances.T)[given:].T
        complete_df = np.min(_complete_df(self.fits)[contrasts[given:].any(axis=0)])
        statistic, df = rubin.joint_test(standard, float(complete_df))
        return Test(name, statistic, float(tails.f_tail(statistic, k, df)), (k, df), "F")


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


def _gathered(remarks: Sequence[Sequence[str]]) -> list[str]:
    """What the fits say. Remarks that differ only in their numbers are given once."""
    kinds: dict[str, list[str]] = {}
    for text in (text for own in remarks for text in own):
        kinds.setdefault("".join(c for c in text if c.isalpha()), []).append(text)
    return [
        texts[0]
        if texts.count(texts[0]) == len(remarks)
        else f"In {len(texts)} of the imputations, such as: {texts[0]}"
        for texts in kinds.values()
    ]


def _predictor(fit: Fit, source: Any, with_variance: bool) -> np.ndarray:
    """Rows × the linear predictor and its variance. Each fit has its own knots and centres."""

    def moments(batch: Batch) -> np.ndarray:
        variance = fit.interval_variance(batch, 0.0)[0] if with_variance else np.zeros(len(batch))
        return np.column_stack([fit.linear_predictor(batch), variance])

    values = (fit.sample if source is None else new_rows(fit.prediction_design(), source)).per_row(moments)
    return values if values.ndim == 2 else np.column_stack([values, values])


def _same_rows(parts: Sequence[np.ndarray]) -> np.ndarray:
    if len({len(part) for part in parts}) > 1:
        raise AblineError(
            "The pooled fits are to tables of different lengths, so their rows cannot be averaged."
        )
    return np.array(parts)
