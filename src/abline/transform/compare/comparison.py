"""Scoring every model on the same held-out rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from abline.data.convert import to_column
from abline.data.subsets import Subsets
from abline.results.chart import Axis, Chart, Mark, Panel, Points, Rule, Segments
from abline.results.errors import AblineError, require_choice, require_count, require_seed, warn
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, listing, number
from abline.transform.compare.contenders import Contender, Target, enter
from abline.transform.compare.splits import Splitter

RESAMPLES = 100
TOLERATED_UNSCORED = 0.1
FEW_ROWS_DOMINATE = 0.5  # the share of the squared error that one row in a hundred may hold


@long("Comparing")
def compare(
    models: Mapping[str, Any] | Sequence[str],
    data: Any,
    method: Literal["cv", "bootstrap"] = "cv",
    *,
    folds: int = 10,
    repeats: int | None = None,
    groups: Any = None,
    formula: str | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    seed: int | None = 0,
) -> Table:
    """Rank models by their errors on held-out rows: `model rmse mae std_error`, best first.

    All get the same rows and the same splits, learn everything anew in each, and are scored on the original
    scale of the response. `std_error` is that of `rmse`.

    Args:
        models: By name: a formula for `lm`; an abline fit, which is fitted again; a function from a table
            to a fit, or to a function that predicts; a scikit-learn estimator; or a pair of a formula and
            an estimator. A list of formulas will do too.
        data: A table or a path.
        method: `cv` for cross-validation, or `bootstrap` to score the rows that each resample leaves out.
        folds: The folds of the cross-validation. As many as there are rows leaves out one at a time.
        repeats: How many cross-validations (1 by default) or resamples (100).
        groups: A column, or an array. Rows of one group are held out together.
        formula: The response and predictors of scikit-learn estimators. The default is the other models'
            response, and every column that they predict from.
        functions: Your own functions for the formulas, by name.
        seed: For the splits.
    """
    require_seed(seed)
    require_choice("method", method, ("cv", "bootstrap"))
    require_count("folds", folds, least=2)
    repeats = (1 if method == "cv" else RESAMPLES) if repeats is None else repeats
    require_count("repeats", repeats)
    table = Subsets(data)
    contenders, target, notes = enter(_by_name(models), table, formula, functions)
    splitter = _splitter(contenders, target, _group_codes(groups, table), seed)
    folds, unit = min(folds, splitter.count), "rows" if groups is None else "groups"
    splits = splitter.cross_validation(folds, repeats) if method == "cv" else splitter.bootstrap(repeats)
    scores = _Scores.of(contenders, target, splits, splitter)
    how = f"the {unit} left out of each of {count(repeats, 'bootstrap resample')}"
    if method == "cv":
        how = f"{folds}-fold cross-validation of {unit}" + f", repeated {repeats:,} times" * (repeats > 1)
    notes = [
        f"Errors in {target.text} from {how}: {count(len(scores.units), 'row')} scored, the same for all.",
        *scores.verdict(),
        *notes,
        *table.source.notes,
        *_row_notes(table.size, splitter, scores),
    ]
    doubts = _doubts(contenders, splitter, scores, folds * repeats if method == "cv" else repeats)
    warn(*doubts)
    order = np.argsort(scores.rmse, kind="stable")
    columns = {"model": np.array(scores.names, dtype=object), "rmse": scores.rmse, "mae": scores.mae}
    columns = {name: values[order] for name, values in (columns | {"std_error": scores.std_error}).items()}
    return Table(
        columns,
        title="Held-out error, best first",
        notes=[*notes, *(f"Warning: {doubt}" for doubt in doubts)],
        chart=partial(_chart, columns, target.text),
    )


def _by_name(models: Any) -> dict[str, Any]:
    if isinstance(models, list | tuple) and all(isinstance(model, str) for model in models):
        models = {formula: formula for formula in models}
    if not isinstance(models, Mapping) or not models:
        raise AblineError("The models come first, by name, such as {'line': 'y ~ x', 'curve': 'y ~ log(x)'}.")
    return {str(name): model for name, model in models.items()}


def _group_codes(groups: Any, table: Subsets) -> np.ndarray:
    if groups is None:
        return np.arange(table.size)
    table.source.require_aligned(groups, "groups")
    column = table.column(groups) if isinstance(groups, str) else to_column(groups, "groups")
    if len(column) != table.size:
        raise AblineError(f"groups has {len(column):,} values, but the data has {table.size:,} rows.")
    return column.as_labels().codes


def _splitter(contenders: list[Contender], target: Target, groups: np.ndarray, seed: int | None) -> Splitter:
    usable = [~np.isnan(target.values), groups >= 0, *(item.usable(target) for item in contenders)]
    rows = np.flatnonzero(np.all(usable, axis=0))
    distinct, units = np.unique(groups[rows], return_inverse=True)
    if len(distinct) < 2:
        raise AblineError(
            f"Holding out needs at least two rows or groups that every model can use, not {len(distinct)}."
        )
    factors = {key: c[rows].astype(int) for item in contenders for key, c in item.factor_codes().items()}
    return Splitter(rows, units, factors, np.random.default_rng(seed))


@dataclass(frozen=True)
class _Scores:
    """Models × scored rows: each row's mean loss over the splits that held it out."""

    names: list[str]
    squared: np.ndarray
    absolute: np.ndarray
    units: np.ndarray
    undetermined: bool  # whether some model could not predict some held-out row

    @classmethod
    def of(
        cls,
        contenders: list[Contender],
        target: Target,
        splits: Iterable[tuple[np.ndarray, np.ndarray]],
        splitter: Splitter,
    ) -> _Scores:
        losses, times = np.zeros((2, len(contenders), len(target.values))), np.zeros(len(target.values))
        undetermined = False
        for place, (train, test) in enumerate(splits, start=1):
            if not len(test):
                continue
            where = f"in split {place}, on {count(len(train), 'row')}"
            predictions = np.array([item.held_out(train, test, target, where) for item in contenders])
            known = ~np.isnan(predictions).any(axis=0)
            errors = np.abs(predictions - target.values[test])[:, known]
            with np.errstate(over="ignore"):
                losses[:, :, test[known]] += errors**2, errors
            times[test[known]] += 1
            undetermined |= not known.all()
        scored = np.flatnonzero(times)
        if not scored.size:
            raise AblineError(
                "No held-out row can be predicted by every model: each has a level or a cell that occurs "
                f"nowhere else{f' (see {listing(splitter.retained)})' * bool(splitter.retained)}. Remove "
                "that term, or make it a random effect."
            )
        squared, absolute = losses[:, :, scored] / times[scored]
        units = np.unique(splitter.units[times[splitter.rows] > 0], return_inverse=True)[1]
        return cls([item.name for item in contenders], squared, absolute, units, undetermined)

    @property
    def rmse(self) -> np.ndarray:
        return np.sqrt(self.squared.mean(axis=1))

    @property
    def mae(self) -> np.ndarray:
        return self.absolute.mean(axis=1)

    @property
    def std_error(self) -> np.ndarray:
        return np.array([self._spread(self._influence(model)) for model in range(len(self.names))])

    def verdict(self) -> list[str]:
        """Paired differences, which are far more precise than two standard errors suggest."""
        best, *others = np.argsort(self.rmse, kind="stable").tolist()
        gaps, close = [], []
        for model in others:
            if np.isfinite(self.rmse[model]):
                gap = self.rmse[model] - self.rmse[best]
                spread = self._spread(self._influence(model) - self._influence(best))
                gaps.append(f"{self.names[model]} by {number(gap, 3)} ± {number(spread, 2)}")
                close += [self.names[model]] * bool(not gap > 2 * spread)
        if not gaps:
            return []
        unclear = f" Within two standard errors, so not clearly worse: {listing(close)}." * bool(close)
        return [f"Row for row, {self.names[best]} beats {listing(gaps)}.{unclear}"]

    def _influence(self, model: int) -> np.ndarray:
        """Each row's part in the error of the RMSE, to first order."""
        squared, rmse = self.squared[model], self.rmse[model]
        if not np.isfinite(rmse):
            return np.full(len(squared), np.nan)
        return (squared - squared.mean()) / (2 * len(squared) * (rmse or 1.0))

    def _spread(self, influence: np.ndarray) -> float:
        sums = np.bincount(self.units, influence)
        return (
            float(np.hypot.reduce(sums) * np.sqrt(len(sums) / (len(sums) - 1))) if len(sums) > 1 else np.nan
        )


def _row_notes(size: int, splitter: Splitter, scores: _Scores) -> list[str]:
    notes = []
    if left_out := size - len(splitter.rows):
        notes.append(
            f"{left_out:,} of {count(size, 'row')} left out for all the models, as at least one cannot use "
            "them (missing values or zero weight)."
        )
    if splitter.retained:
        notes.append(
            f"Where a level of {listing(splitter.retained)} would have been absent from a training set, a "
            "row or group that has it stayed in training, for all the models."
        )
    if scores.undetermined:
        notes.append("Where one model could not predict a held-out row, it was scored for none.")
    if unscored := len(splitter.rows) - len(scores.units):
        notes.append(f"{count(unscored, 'usable row was', 'usable rows were')} never scored.")
    return notes


def _doubts(contenders: list[Contender], splitter: Splitter, scores: _Scores, fits: int) -> list[str]:
    doubts = [
        f"{item.name} warned in {item.troubled:,} of {count(fits, 'split')}: "
        f"{item.complaints.most_common(1)[0][0]}"
        for item in contenders
        if item.troubled
    ]
    if len(scores.units) < (1 - TOLERATED_UNSCORED) * len(splitter.rows):
        doubts.append(
            f"Only {len(scores.units):,} of {count(len(splitter.rows), 'row')} could be scored, so the "
            "errors may not be typical."
        )
    squared = np.sort(scores.squared[np.argmin(scores.rmse)])
    worst = len(squared) // 100 + 1
    if len(squared) >= 30 and squared[-worst:].sum() > FEW_ROWS_DOMINATE * squared.sum():
        doubts.append(
            f"Over half of the best model's squared error is in {count(worst, 'row')}, so ranking by RMSE is "
            "fragile. Look at the MAE, or use advise, which compares by likelihood."
        )
    return doubts


def _chart(columns: Mapping[str, np.ndarray], response: str) -> Chart:
    rmse, reach, places = columns["rmse"], columns["std_error"], np.arange(len(columns["rmse"]))
    with np.errstate(invalid="ignore"):
        bars = Segments(rmse - reach, places, rmse + reach, places, 0, width=1.5)
    marks: tuple[Mark, ...] = (
        bars,
        Points(rmse, places, 0, "RMSE ± 1 standard error", size=2),
        Points(columns["mae"], places, 1, "MAE", size=1.5),
        *([Rule(x=rmse[0])] if np.isfinite(rmse[0]) else []),
    )
    models = Axis(ticks=columns["model"].tolist(), limits=(len(places) - 0.5, -1.2))
    return Chart(
        [Panel(marks, Axis(f"Held-out error in {response}"), models)],
        "Held-out error, best first",
        "Further left is better. The models share their rows, so two can differ clearly though their bars "
        "overlap: see the differences under the table.",
        panel_size=(6.4, min(2.0 + 0.35 * len(places), 12)),
    )
