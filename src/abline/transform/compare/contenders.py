"""Whatever the user enters in a comparison, as something to fit to some rows and try on others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from abline.data.columns import Numbers
from abline.data.identity import same_rows
from abline.data.subsets import Subsets
from abline.formula.design import RESPONSE, Design
from abline.formula.parser import parse_formula
from abline.formula.rows import new_rows
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Name, quoted
from abline.inference.retransform import inverse_of
from abline.models.abilities import Derived
from abline.models.fit import Fit
from abline.models.linear import lm
from abline.results.errors import AblineError, gathered_warnings
from abline.results.wording import listing
from abline.transform.compare.estimators import Learned, is_estimator, observed

Functions = Mapping[str, Callable[..., Any]] | None


@dataclass
class Contender:
    """`pilot` is fitted to every row. It shows which rows and columns the model uses, and is never scored."""

    name: str
    train: Callable[[np.ndarray], Any]
    table: Subsets
    pilot: Any = None
    complaints: Counter[str] = field(default_factory=Counter)  # its warnings, and in how many fits each arose
    troubled: int = 0  # how many fits raised any

    def __post_init__(self) -> None:
        with self._blamed("on the whole table"), gathered_warnings():  # the folds raise them again
            self.pilot = self._fitted(np.arange(self.table.size))

    @property
    def design(self) -> Design | None:
        """None for a model that is not abline's."""
        return self.pilot.sample.design if _is_ours(self.pilot) else None

    def usable(self, target: Target) -> np.ndarray:
        """Which rows it can be fitted to."""
        if self._saw_every_row:
            return ~np.isnan(self.pilot.sample.per_row(lambda batch: np.zeros(len(batch))))
        with self._blamed("on the whole table"):
            return ~np.isnan(self._predictions(self.pilot, np.arange(self.table.size), target))

    def factor_codes(self) -> dict[str, np.ndarray]:
        """For each factor, every row's level."""
        if not self._saw_every_row:
            return {}
        sample = self.pilot.sample
        keys = {key for layout in sample.design.layouts.values() for key in layout.factors}
        return {key: sample.per_row(lambda batch, key=key: batch[key].codes) for key in sorted(keys)}

    def held_out(self, train: np.ndarray, test: np.ndarray, target: Target, where: str) -> np.ndarray:
        """Predictions: NaN where nothing determines them, and infinite where they cannot be undone."""
        with self._blamed(where), gathered_warnings() as said:
            predictions = self._predictions(self._fitted(train), test, target)
        self.complaints.update(sorted(set(said)))
        self.troubled += bool(said)
        return predictions

    @property
    def _saw_every_row(self) -> bool:
        return self.design is not None and self.pilot.sample.census.total == self.table.size

    def _fitted(self, rows: np.ndarray) -> Any:
        model = self.train(rows)
        if _is_ours(model) and model.sample.census.total == self.table.size > len(rows):
            raise AblineError(
                "It was fitted to the whole table, held-out rows included. Fit the table that the function "
                "is given: lambda train: ab.lm(formula, train)."
            )
        if not (hasattr(model, "predict") or callable(model)):
            raise AblineError(
                f"It returned {type(model).__name__}, but a fit or a function that predicts is needed."
            )
        return model

    def _predictions(self, model: Any, rows: np.ndarray, target: Target) -> np.ndarray:
        if not _is_ours(model):
            predict = getattr(model, "predict", model)
            values = np.asarray(predict(self.table.for_users(rows, target.hidden)), dtype=float).ravel()
            if len(values) != len(rows):
                raise AblineError(f"It gave {len(values):,} predictions for {len(rows):,} rows.")
            return values
        new, (text, undone) = self.table.for_abline(rows), _underlying(model.sample.design)
        if text != target.text:
            raise AblineError(f"It predicts {text}, not {target.text}.")
        if undone and not isinstance(model, Fit | Learned):
            raise AblineError(
                f"It cannot undo {model.sample.design.response}. Put {text} itself on the left."
            )
        values = model.predict(new, original_scale=True) if undone else model.predict(new)
        if undone and np.isnan(values).any():
            values = np.where(np.isnan(values) & ~np.isnan(model.predict(new)), np.inf, values)
        return values

    @contextmanager
    def _blamed(self, where: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise AblineError(f"The model {self.name!r} failed {where}. {error}") from error


@dataclass(frozen=True)
class Target:
    """What every model is to predict. `hidden` are the columns that a user's predictor is not shown."""

    text: str
    values: np.ndarray
    hidden: tuple[str, ...]


def enter(
    models: Mapping[str, Any], table: Subsets, formula: str | None, functions: Functions
) -> tuple[list[Contender], Target, list[str]]:
    """The contenders in the order given, their common response, and notes on how they were understood."""
    bare = [name for name, model in models.items() if is_estimator(model)]
    entered = {
        name: Contender(name, _trainer(name, model, table, functions), table)
        for name, model in models.items()
        if name not in bare
    }
    if bare:
        formula = formula or _formula_of(list(entered.values()), bare[0])
    for name in bare:
        entered[name] = Contender(name, _trainer(name, (formula, models[name]), table, functions), table)
    contenders = [entered[name] for name in models]
    notes = [f"{listing(bare)} took {formula}, with factors as dummies and no scaling."] * bool(bare)
    pilots = {
        item.name: (item.design, getattr(item.pilot, "observed", observed))
        for item in contenders
        if item.design
    }
    if formula and not bare:
        pilots["formula"] = Sample.learn(_specification(formula, functions), table.source).design, observed
    return contenders, _target(pilots, table), notes


def _trainer(name: str, model: Any, table: Subsets, functions: Functions) -> Callable[[np.ndarray], Any]:
    match model:
        case str():
            return lambda rows: lm(model, table.for_abline(rows), functions=functions)
        case Fit():
            sample = model.sample
            if (sample.source.added or sample.specification.omit) and not same_rows(
                sample.source, table.source
            ):
                raise AblineError(
                    f"The model {name!r} has weights, groups or omitted rows that belong to a table of "
                    "another length or index. Compare on the table that it was fitted to."
                )
            return lambda rows: _refitted(model, table, rows)
        case (str(formula), estimator) if is_estimator(estimator):
            return lambda rows: Learned.of(
                _specification(formula, functions), estimator, table.for_abline(rows)
            )
    if not callable(model):
        raise AblineError(
            f"The model {name!r} is {type(model).__name__}. Give a formula, a fit, a function from a table "
            "to a fit, a scikit-learn estimator, or a pair of a formula and an estimator."
        )
    return lambda rows: model(table.for_users(rows))


def _is_ours(model: object) -> bool:
    """Whether it knows its own rows and response: a fit, an estimator behind a formula, or one from ace."""
    return isinstance(getattr(model, "sample", None), Sample)


def _specification(formula: str, functions: Functions) -> Specification:
    return Specification(parse_formula(formula), functions=functions, response="any")


def _refitted(fit: Fit, table: Subsets, rows: np.ndarray) -> Fit:
    """Knots, levels and penalties are learned afresh."""
    specification, added = fit.sample.specification, fit.sample.source.added
    omit = tuple(np.flatnonzero(np.isin(rows, specification.omit)).tolist())
    source = table.for_abline(rows)
    source = source.with_columns({role: column[rows] for role, column in added.items()}) if added else source
    if isinstance(fit, Derived):
        fit.refuse("way to be refitted")
    if specification.frequency is not None:
        raise AblineError(
            "compare splits the rows of the table, so it takes no fit with frequency=. Repeat the rows."
        )
    return fit.model.fit_to(source, omit).announced()


def _formula_of(contenders: list[Contender], asker: str) -> str:
    """The others' response, on every column that any of them predicts from."""
    designs = [item.design for item in contenders if item.design]
    if not designs:
        raise AblineError(f"{asker!r} needs to be told its columns. Give formula='y ~ a + b', or 'y ~ .'.")
    columns = dict.fromkeys(name for design in designs for name in design.for_prediction().columns)
    if not columns:
        raise AblineError(f"The other models have no predictors for {asker!r} to use. Give formula='y ~ .'.")
    return f"{_underlying(designs[0])[0]} ~ {' + '.join(map(quoted, columns))}"


def _underlying(design: Design) -> tuple[str, bool]:
    """The response on its original scale, and whether predictions must be undone to reach that."""
    response = design.formula.response
    if response is None:
        raise AblineError("Only models of one response can be compared.")
    if isinstance(response, Name):
        return response.text, False
    try:
        inverse_of(response, design.scope)
    except AblineError:
        if any(node.text in design.scope.rules for node in response.walk()):
            raise
        return response.text, False
    return quoted(design.columns_of(RESPONSE)[0]), True


def _target(pilots: Mapping[str, tuple[Design, Any]], table: Subsets) -> Target:
    if not pilots:
        raise AblineError("None of the models names its response. Give formula='y ~ 1' to name it.")
    texts = {name: _underlying(design)[0] for name, (design, _) in pilots.items()}
    if len(set(texts.values())) > 1:
        raise AblineError(
            f"The models predict different things ({listing(f'{n}: {t}' for n, t in texts.items())}). They "
            "need one response, or logarithms, roots and powers of one column."
        )
    design, read = next(iter(pilots.values()))
    text, columns = _underlying(design)[0], design.columns_of(RESPONSE)
    if text == quoted(columns[0]) and isinstance(column := table.column(columns[0]), Numbers):
        return Target(text, column.values, (columns[0],))
    values = new_rows(design, table.source).per_row(read, table.size)
    return Target(text, values, tuple(columns) if len(columns) == 1 else ())
