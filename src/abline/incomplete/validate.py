"""Scoring methods of imputation on values that are known, and hidden for the purpose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from abline.data.columns import Labels, Numbers
from abline.incomplete.filling import METHODS, MULTIPLE, Settings, fill
from abline.incomplete.variables import Variable, Variables, names_of
from abline.results.chart import Axis, Boxes, Chart, Panel
from abline.results.errors import (
    AblineError,
    name_list,
    require_choice,
    require_count,
    require_fraction,
    require_seed,
)
from abline.results.table import Table

IMPUTATIONS = 5
LEAST_VALUES = 5
SCORES = ("score", "rmse", "spread", "misclassified")
LEGEND = (
    "score judges the whole distribution of the filled values, and lower is better: the continuous ranked "
    "probability score in standard deviations, or half the Brier score for labels. rmse is the error of the "
    "average filled value, in standard deviations; it favours guesses that vary too little, so see spread, "
    "the standard deviation of filled values over that of the true ones, which should be near 1."
)


def validate(
    variables: Variables,
    settings: Settings,
    methods: Sequence[str] | None,
    share: float,
    repeats: int,
    seed: int | None,
) -> Table:
    require_seed(seed)
    methods = name_list("methods", METHODS if methods is None else methods)
    for method in methods:
        require_choice("Each method", method, tuple(METHODS))
    require_fraction("share", share)
    require_count("repeats", repeats)
    usable = [variable for variable in variables.informative() if len(variable.present) >= LEAST_VALUES]
    targets = [variable for variable in usable if len(variable.absent)] or usable
    if not targets or not methods:
        raise AblineError(
            f"Validation needs a method, and a column that varies and has {LEAST_VALUES} values."
        )
    random = np.random.default_rng(seed)
    rounds = [{v: _hidden_rows(v, share, random) for v in targets} for _ in range(repeats)]
    kinds = {**dict.fromkeys(variables.names, "f"), **settings.kinds}
    scores, notes = {}, [f"Known values of {names_of(targets)} were hidden completely at random.", LEGEND]
    for method in dict.fromkeys(methods):
        trial = replace(settings, method=method, m=IMPUTATIONS if method in MULTIPLE else 1, kinds=kinds)
        try:
            scores[method] = _scores(variables, rounds, trial)
        except AblineError as error:
            scores[method] = dict.fromkeys(SCORES, np.nan)
            notes.append(f"{method} could not run. {error}")
    ranked = sorted(scores, key=lambda method: np.nan_to_num(scores[method]["score"], nan=np.inf))
    columns: dict[str, Any] = {"method": ranked}
    columns |= {name: np.array([scores[method][name] for method in ranked]) for name in SCORES}
    columns = {name: c for name, c in columns.items() if name not in SCORES[1:] or not np.isnan(c).all()}
    return Table(
        columns, title="Methods scored on hidden values", notes=notes, chart=partial(_chart, columns)
    )


def _hidden_rows(variable: Variable, share: float, random: np.random.Generator) -> np.ndarray:
    size = int(np.clip(round(share * len(variable.present)), 1, len(variable.present) - 2))
    return np.sort(random.choice(variable.present, size, replace=False))


def _hiding(variable: Variable, rows: np.ndarray) -> Variable:
    if isinstance(variable.column, Labels):
        codes = variable.column.codes.copy()
        codes[rows] = -1
        return Variable(variable.name, replace(variable.column, codes=codes).tidied())
    values = variable.values.copy()
    values[rows] = np.nan
    return Variable(variable.name, Numbers(values))


def _scores(
    variables: Variables, rounds: Sequence[Mapping[Variable, np.ndarray]], settings: Settings
) -> dict[str, float]:
    """Each score, averaged over the variables to which it applies."""
    guesses: dict[Variable, list[np.ndarray]] = {variable: [] for variable in rounds[0]}
    for hidden in rounds:
        masked = {v: _hiding(v, hidden[v]) if v in hidden else v for v in variables.all}
        filling = fill(replace(variables, all=tuple(masked.values())), settings)
        for variable, rows in hidden.items():
            if (own := masked[variable]) not in filling.fills:
                raise AblineError(f"Too few values of {variable.name} are left once some are hidden.")
            values = filling.values(own)[:, np.searchsorted(own.absent, rows)]
            if not variable.numeric:
                values = np.array([variable.levels.index(level) for level in own.levels])[values.astype(int)]
            guesses[variable].append(values)
    each = [
        _score(v, np.hstack(parts), np.concatenate([v.values[hidden[v]] for hidden in rounds]))
        for v, parts in guesses.items()
    ]
    return {name: float(np.mean([own[name] for own in each if name in own] or np.nan)) for name in SCORES}


def _score(variable: Variable, guesses: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    def distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.abs(a - b) / variable.scale if variable.numeric else a != b

    # Leaving out each guess's distance from itself makes the score fair to a small number of imputations.
    pairs = len(guesses) * max(len(guesses) - 1, 1)
    score = distance(guesses, truth).mean() - distance(guesses[:, None], guesses).mean(axis=2).sum() / (
        2 * pairs
    )
    if not variable.numeric:
        votes = (guesses[:, None] == guesses).sum(axis=1)
        winner = guesses[votes.argmax(axis=0), np.arange(len(truth))]
        return {"score": score, "misclassified": np.mean(winner != truth)}
    rmse = np.sqrt(np.mean(np.square(distance(guesses.mean(axis=0), truth))))
    return {"score": score, "rmse": rmse, "spread": guesses.std() / (truth.std() or variable.scale)}


def _chart(columns: Mapping[str, Any]) -> Chart:
    y = np.arange(len(columns["method"]))
    methods = Axis(ticks=columns["method"], limits=(len(y) - 0.5, -0.5))
    panels = [
        Panel([Boxes(0, np.nan_to_num(columns[name]), y - 0.35, y + 0.35)], Axis(name), methods)
        for name in SCORES
        if name in columns
    ]
    return Chart(panels, "Methods scored on hidden values", "Lower is better, but spread should be near 1.")
