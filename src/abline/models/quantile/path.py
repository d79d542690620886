"""The fits of several quantiles, side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np

from abline.inference.covariance import Vcov
from abline.inference.estimates import Estimates
from abline.inference.wald import wald_test
from abline.models import updating
from abline.models.quantile.charts import fits_chart, path_chart
from abline.models.quantile.fit import QuantileFit
from abline.numerics.solution import Basis
from abline.results.chart import Chart
from abline.results.document import Block, Document, Page, remarks
from abline.results.errors import AblineError, NoSuchMember, require_choice, warn
from abline.results.hypothesis_test import Test
from abline.results.result import Result
from abline.results.seam import reach
from abline.results.table import Table, UnknownName
from abline.results.wording import count, listing

MOST_CONTRASTS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class QuantilePath(Result):
    """Fits in rising order of their quantile. `path[0.5]` is one of them, and iteration gives each."""

    fits: Sequence[QuantileFit]

    @property
    def taus(self) -> list[float]:
        return [fit.tau for fit in self.fits]

    @property
    def coef(self) -> Table:
        """A row for each quantile, with a column for each coefficient."""
        return self._by_tau([fit.estimates.values for fit in self.fits])

    @property
    def se(self) -> Table:
        """The standard errors, laid out as `coef` is."""
        return self._by_tau([fit.estimates.se for fit in self.fits])

    @property
    def fitted(self) -> np.ndarray:
        """A row for each row of data, and a column for each quantile."""
        return np.column_stack([fit.fitted for fit in self.fits])

    @property
    def residuals(self) -> np.ndarray:
        """The response less `fitted`."""
        return np.column_stack([fit.residuals for fit in self.fits])

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(QuantileFit, name):
            raise AttributeError(f"'QuantilePath' object has no attribute {name!r}")
        raise NoSuchMember(f"{name} is for one quantile. Choose it, as in path[{self.taus[0]:g}].{name}")

    def __getitem__(self, tau: float) -> QuantileFit:
        for fit in self.fits:
            if isinstance(tau, float) and abs(fit.tau - tau) < 1e-12:
                return fit
        raise UnknownName(f"There is no fit for tau = {tau!r}. The quantiles are {listing(self.taus, 20)}.")

    def __iter__(self) -> Iterator[QuantileFit]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    def summary(self) -> QuantilePath:
        """What `print` shows."""
        return self

    def tidy(self, level: float = 0.95) -> Table:
        """A row for each coefficient at each `tau`."""
        return self._stacked([fit.tidy(level) for fit in self.fits], self._warnings())

    def glance(self) -> Table:
        """A row for each quantile."""
        rows = [fit.glance() for fit in self.fits]
        return Table({name: [row[name] for row in rows] for name in dict.fromkeys(["tau", *rows[0]])})

    def predict(self, new: Any = None, original_scale: bool = False, rearrange: bool = False) -> np.ndarray:
        """A row for each row of data, and a column for each quantile.

        Args:
            new: A table with the predictors. The default is the fits' own data.
            original_scale: Undo a log, root or power on the left.
            rearrange: Sort each row, so that the quantiles never cross. This can only bring them nearer the
                truth (Chernozhukov, Fernández-Val and Galichon, 2010).
        """
        values = np.column_stack([fit.predict(new, original_scale) for fit in self.fits])
        if rearrange:
            return np.sort(values, axis=1)
        if crossed := int((np.diff(values) < -1e-9 * np.abs(values[:, 1:])).any(axis=1).sum()):
            warn(f"The quantiles cross in {count(crossed, 'row')}. rearrange=True puts them in order.")
        return values

    def interval(
        self,
        new: Any = None,
        level: float = 0.95,
        *,
        kind: Literal["confidence"] = "confidence",
        original_scale: bool = False,
    ) -> Table:
        """Each quantile's predictions with confidence intervals: `tau row estimate lower upper`."""
        tables = [fit.interval(new, kind, level, original_scale=original_scale) for fit in self.fits]
        table = self._stacked([{"row": np.arange(len(t)), **{name: t[name] for name in t}} for t in tables])
        return table.indexed(tables[0].index_at(table["row"]))

    def with_vcov(
        self, vcov: Vcov | None = None, *, cluster: Any = None, lags: int | None = None, time: Any = None
    ) -> QuantilePath:
        """The same fits with another covariance."""
        return QuantilePath(
            tuple(fit.with_vcov(vcov, cluster=cluster, lags=lags, time=time) for fit in self.fits)
        )

    def without(self, rows: Any) -> QuantilePath:
        """Fit again without some rows: positions from 0, a boolean mask, or a pandas Index of labels."""
        return QuantilePath([fit.refit(lambda sample: sample.without(rows)) for fit in self.fits]).announced()

    def update(self, formula: str | None = None, data: object = None, **options: object) -> QuantilePath:
        """The same call with some arguments changed, at the same quantiles."""
        if "tau" in options:
            raise AblineError("update keeps the quantiles of a path. For others, call quantile again.")
        return QuantilePath([updating.updated(fit, formula, data, options) for fit in self.fits]).announced()

    def anova(self) -> Table:
        """Test that each term's effect is the same at every quantile, and then that all are."""
        layout = self.fits[0].sample.design.layout
        if len(self) < 2 or not layout.terms or not layout.intercept:
            raise AblineError("Comparing slopes needs two quantiles, an intercept and a predictor.")
        if self.fits[0].covariance.robust:
            raise AblineError("Slopes are compared under their own covariance: use with_vcov('classical').")
        groups = {term.label: term.columns for term in layout.terms}
        groups["(All slopes)"] = range(1, len(layout.names))
        tests = [self._equality(columns) for columns in groups.values()]
        df, df_residual = np.array([test.df for test in tests], dtype=int).T
        columns = {"term": list(groups), "df": df, "df_residual": df_residual}
        columns |= {name: [getattr(test, name) for test in tests] for name in ("statistic", "p_value")}
        return Table(columns, title="Wald F tests of equal slopes at every quantile", stars=True)

    def chart(self, kind: Literal["coefficients", "fit"] = "coefficients", level: float = 0.95) -> Chart:
        require_choice("kind", kind, ("coefficients", "fit"))
        return path_chart(self.fits, level) if kind == "coefficients" else fits_chart(self.fits)

    def page(self) -> Page:
        return reach("path_page")(self.fits, self.document(), self._warnings())

    def document(self) -> Document:
        first, tidy = self.fits[0], self.tidy()
        order = np.arange(len(tidy)).reshape(len(self), -1).T.ravel()
        headers = {"term": "", "tau": "tau", "estimate": "Estimate", "std_error": "Std. Error"}
        headers |= {"conf_low": "2.5 %", "conf_high": "97.5 %", "p_value": "p-value"}
        columns = {name: tidy[name][order] for name in headers}
        columns["term"] = np.where(columns["tau"] == first.tau, columns["term"], "")
        columns["tau"] = np.array([f"{tau:g}" for tau in columns["tau"]])
        blocks: list[Block] = [Table(columns, title="Coefficients", headers=headers, stars=True)]
        blocks += remarks(self._notes(), self._warnings())
        return Document(f"{first.model.kind}: {first.formula}", blocks)

    def main_table(self) -> Table:
        return self.tidy()

    def to_dict(self) -> dict[str, Any]:
        notes = [*self._notes(), *self._warnings()]
        return {"coefficients": self.tidy().to_dict(), "fit": self.glance().to_dict(), "notes": notes}

    def announced(self) -> QuantilePath:
        """Raise each warning once."""
        warn(*self._warnings())
        return self

    def _notes(self) -> list[str]:
        return self._once(lambda fit: [*fit.estimates.covariance_notes, *fit.notes])

    def _warnings(self) -> list[str]:
        return self._once(lambda fit: fit.warnings)

    def _once(self, texts: Callable[[QuantileFit], Sequence[str]]) -> list[str]:
        """Each note or warning once, with the quantiles that it is about unless that is all of them."""
        about: dict[str, list[str]] = {}
        for fit in self.fits:
            for text in texts(fit):
                about.setdefault(text, []).append(f"{fit.tau:g}")
        return [
            text if len(taus) == len(self) else f"At tau = {listing(taus)}: {text}"
            for text, taus in about.items()
        ]

    def _by_tau(self, rows: Sequence[np.ndarray]) -> Table:
        names = [f"`{name}`" if name == "tau" else name for name in self.fits[0].estimates.names]
        return Table({"tau": self.taus, **dict(zip(names, np.transpose(rows), strict=True))})

    def _stacked(self, tables: Sequence[Any], notes: Sequence[str] = ()) -> Table:
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        each = len(columns["estimate"]) // len(self)
        return Table({"tau": np.repeat(self.taus, each), **columns}, notes=notes)

    def _equality(self, columns: range) -> Test:
        """The fits' scores are correlated as a Brownian bridge is (Koenker and Bassett, 1982)."""
        kept = [column for column in columns if self.fits[0].estimates.basis.kept[column]]
        taus, contrasts = np.array(self.taus), len(kept) * (len(self) - 1)
        if contrasts > MOST_CONTRASTS:
            raise AblineError(f"The test would have over {MOST_CONTRASTS:,} contrasts. Use fewer quantiles.")
        bridge = np.linalg.cholesky(np.minimum.outer(taus, taus) - np.outer(taus, taus))
        bridge /= np.sqrt(taus * (1 - taus))[:, None]
        root = np.vstack(
            [np.kron(row, fit.estimates.spread[kept]) for row, fit in zip(bridge, self.fits, strict=True)]
        )
        values = np.concatenate([fit.estimates.values[kept] for fit in self.fits])
        joint = Estimates(("",) * len(values), values, values, Basis.of_root(root), 1.0, np.inf)
        differences = np.kron(np.diff(np.eye(len(self)), axis=0), np.eye(len(kept)))
        statistic = joint.wald_statistic(differences) if np.isfinite(root).all() else np.nan
        return wald_test("", statistic, contrasts, self.fits[0].sample.census.used * len(self) - contrasts)
