"""Several fits, or tables of their effects, in one table."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from abline.formula.contrasts import Factor
from abline.inference.covariance import Cluster
from abline.models.fit import Fit
from abline.models.model import Member
from abline.results.effects_table import EffectsTable
from abline.results.errors import AblineError, name_list, require_count, require_fraction, suggestion
from abline.results.hypothesis_test import Test
from abline.results.table import Numeral, Table
from abline.results.waiting import long

Terms: TypeAlias = str | re.Pattern[str] | Sequence[str | re.Pattern[str]]

USUAL_STATISTICS = {
    "absorb": "Absorbed effects",
    "vcov": "Standard errors",
    "clusters": "Clusters",
    "random": "Random effects",
    "nobs": "Rows",
    "r2": "R²",
    "adj_r2": "Adjusted R²",
    "r2_within": "Within R²",
    "sigma": "Residual SE",
    "loglik": "Log likelihood",
    "aic": "AIC",
    "first_stage_f": "First-stage F",
    "penalty": "Penalty",
}
STATISTICS = USUAL_STATISTICS | {
    "bic": "BIC",
    "deviance": "Deviance",
    "df_residual": "Residual df",
    "pred_r2": "Predicted R²",
    "pseudo_r2": "Pseudo R²",
}
STAR_LEVELS = (0.05, 0.01, 0.001)
MOST_DIGITS = 17


class Estimate(NamedTuple):
    estimate: float
    std_error: float
    p_value: float


@dataclass(frozen=True)
class Column:
    """A fit or a table of effects.

    Attributes:
        terms: For each row of `estimates`, the term or variable that it belongs to.
    """

    about: str
    estimates: Mapping[str, Estimate]
    terms: Mapping[str, str]
    cautions: Sequence[str]
    statistics: Mapping[str, Any] = field(default_factory=dict)


class SideBySide(Table):
    """A table for a paper. Its cells are text, and `tidy` has the numbers behind them."""

    numbers: Table

    def tidy(self) -> Table:
        """`term statistic` and a column for each fit, with every digit. This is what `to_csv` writes."""
        return self.numbers

    def main_table(self) -> Table:
        return self.numbers


@long("Making the table")
def table(
    *fits: Fit | Table | Test,
    names: Sequence[str] | None = None,
    keep: Terms | None = None,
    drop: Terms | None = None,
    labels: Mapping[str, str] | None = None,
    stars: bool | Sequence[float] = True,
    stats: Sequence[str] | None = None,
    digits: int = 3,
    title: str = "",
    notes: str | Sequence[str] | None = None,
) -> SideBySide:
    """Set fits or effects side by side, joined by term, with standard errors beneath in parentheses.

    Args:
        fits: Fits, or tables of estimates such as those of `slopes`, `means` and `bootstrap`, or the
            result of `estimate`.
        names: A heading for each. The default numbers them.
        keep: The rows to show, in this order: coefficients, whole terms, or patterns from `re.compile`.
        drop: The rows to leave out, named in the same ways.
        labels: Other names for rows, such as `{"hp": "Horsepower", "nobs": "N"}`.
        stars: The p-values below which an estimate gets one more star, or False for none.
        stats: The rows at the foot: any names in `glance`, and `absorb`, `vcov`, `clusters` and `random`.
        digits: Significant digits.
        title: A heading for the table.
        notes: Sentences in place of those that describe each fit. Warnings stay.
    """
    given = [_as_table(fit) if isinstance(fit, Test) else fit for fit in fits]
    if not given or not all(map(_has_estimates, given)):
        raise AblineError("table takes fits or their effects, as in ab.table(first, second.slopes()).")
    require_count("digits", digits)
    if not isinstance(labels := {} if labels is None else labels, Mapping):
        raise AblineError(f"labels must map names to labels, as in {{'hp': 'Horsepower'}}, not {labels!r}.")
    headings, levels, digits = _headings(names, len(fits)), _star_levels(stars), min(digits, MOST_DIGITS)
    wanted = None if stats is None else name_list("stats", stats)
    dummies = {key: name for fit in fits if isinstance(fit, Fit) for key, name in _dummies(fit).items()}
    columns = [_of_fit(fit, wanted) if isinstance(fit, Fit) else _of_effects(fit, dummies) for fit in given]

    shown: list[list[Any]] = []
    numbers: list[list[Any]] = []
    for name in _chosen(columns, keep, drop):
        label, found = _label(name, labels), [column.estimates.get(name) for column in columns]
        shown.append([label, *(_starred(own, digits, levels) if own else "" for own in found)])
        if any(errors := [_error(own, digits) if own else "" for own in found]):
            shown.append(["", *errors])
        for place, statistic in enumerate(Estimate._fields):
            numbers.append([label, statistic, *(own[place] if own else math.nan for own in found)])
    body = len(shown)
    for key, label, values in _foot(columns, wanted, labels):
        shown.append([label, *(_statistic(value, digits + 1) for value in values)])
        numbers += _as_numbers(label, key, values)

    result = SideBySide(
        _by_column(["term", *headings], shown),
        title=str(title),
        notes=[*_legend(columns, levels), *_notes(columns, headings, notes)],
        headers={"term": ""},
        rules=[body] if 0 < body < len(shown) else [],
    )
    exact = _by_column(["term", "statistic", *headings], numbers)
    result.numbers = Table(exact | {name: exact[name].astype(float) for name in headings}, blank="")
    return result


def _as_table(test: Test) -> Table:
    if "std_error" not in (own := test.main_table()).columns:
        raise AblineError(
            "This test has no standard error to put in a table. Use fit.estimate for one that has."
        )
    return Table({name: own[name] for name in own}, notes=[*test.notes, *test.warnings])


def _has_estimates(given: object) -> bool:
    return isinstance(given, Fit) or (isinstance(given, Table) and "estimate" in given.columns[1:])


def _headings(names: Sequence[str] | None, size: int) -> list[str]:
    headings = [f"({k + 1})" for k in range(size)] if names is None else name_list("names", names)
    if len(headings) != size or {"term", "statistic"} & set(headings):
        raise AblineError(
            f"names must be {size} different headings, one for each fit, other than 'term' and 'statistic'."
        )
    return headings


def _star_levels(stars: object) -> list[float]:
    if isinstance(stars, bool | None):
        return list(STAR_LEVELS) if stars else []
    if not isinstance(stars, Iterable) or isinstance(stars, str | Mapping):
        raise AblineError(f"stars must be False, or p-values such as [0.1, 0.05, 0.01], not {stars!r}.")
    for level in (levels := list(stars)):
        require_fraction("Each of stars", level)
    return sorted(set(levels), reverse=True)


def _of_fit(fit: Fit, wanted: Sequence[str] | None) -> Column:
    rows, reported = fit.tidy().to_dict(), set(fit.reported())
    estimates = {row["term"]: _estimate(row) for row in rows if row["term"] in reported}
    terms: dict[str, str] = {}
    if Member.TERMS not in fit.model.lacks:
        for term in fit.sample.design.layout.terms:
            terms |= {fit.estimates.names[k]: term.label for k in fit.estimates.of_columns(term.columns)}
    found = fit.statistics() | design_statistics(fit, wanted is None or "clusters" in wanted)
    if (components := fit.tables().get("variance_components")) is not None:
        rows = [row for row in components.to_dict() if row["term"]]  # the residual has a row of its own
        found["random"] = {f"SD of {row['term']} by {row['group']}": row["sd"] for row in rows}
    if wanted and not set(wanted) <= set(found):
        found = fit.glance() | found
    covariance = f", with {fit.estimates.covariance}" if fit.estimates.covariance else ""
    tests = [] if covariance else fit.estimates.covariance_notes
    return Column(
        f"{fit.title}{covariance}".removesuffix(".") + ".",
        estimates,
        terms,
        [*tests, *fit.warnings],
        found,
    )


@singledispatch
def design_statistics(fit: Fit, count_clusters: bool) -> dict[str, Any]:
    """The rows `absorb`, `vcov` and `clusters`, with None where the fit has none."""
    covariance, model = (
        fit.covariance,
        getattr(fit.model, "inner", fit.model),
    )  # a pooled fit has an inner one
    found = {"absorb": getattr(model, "absorb", None), "vcov": None, "clusters": None}
    if Member.STANDARD_ERRORS not in fit.model.lacks:
        found["vcov"] = covariance.name
    if isinstance(covariance, Cluster) and count_clusters:
        groupings = covariance.by if isinstance(covariance.by, list | tuple) else [covariance.by]
        roles = {f"(grouping {k})": by for k, by in enumerate(groupings)}
        design = fit.sample.relearn(groups={**fit.sample.specification.groups, **roles}).design
        sizes = [len(design.factor(role).levels) for role in roles]
        found["clusters"] = sizes[0] if len(sizes) == 1 else " and ".join(map(str, sizes))
        if all(isinstance(by, str) for by in groupings):
            found["vcov"] = f"clustered by {' and '.join(map(str, groupings))}"
    return found


def _dummies(fit: Fit) -> dict[tuple[str, str], str]:
    """The coefficient that goes with each change of a factor from its first level."""
    design = fit.sample.design
    return {
        (column, f"{level} - {kind.levels[0]}"): f"{key}{level}"
        for key, kind in design.layout.kinds.items()
        if isinstance(kind, Factor) and kind.contrast == "treatment"
        for column in design.columns_of(key)
        for level in kind.levels[1:]
    }


def _of_effects(effects: Table, dummies: Mapping[tuple[str, str], str]) -> Column:
    """The columns before `estimate` name each row."""
    keys = effects.columns[: effects.columns.index("estimate")]
    estimates, terms = {}, {}
    for row in effects.to_dict():
        name = term = str(row["term"]) if "term" in keys else ""
        contrast = str(row["contrast"]) if "contrast" in keys else ""
        if (term, contrast) in dummies:
            name = dummies[term, contrast]
        elif not term or contrast not in ("slope", "1 - 0"):
            name = ": ".join(filter(None, [term, contrast]))
        where = [f"{key} = {row[key]}" for key in keys if key not in ("term", "contrast")]
        name = ", ".join(filter(None, [name, *where]))
        if name in estimates:
            raise AblineError(
                f"A table of estimates has two rows for {name}, so it cannot be joined by term."
            )
        estimates[name], terms[name] = _estimate(row), term
    statistics = {"nobs": effects.nobs} if isinstance(effects, EffectsTable) else {}
    return Column(f"{effects.title or 'Estimates'}.", estimates, terms, effects.notes, statistics)


def _estimate(row: Mapping[str, Any]) -> Estimate:
    return Estimate(*(row.get(name, math.nan) for name in Estimate._fields))


def _chosen(columns: Sequence[Column], keep: Terms | None, drop: Terms | None) -> list[str]:
    aliases: dict[str, set[str]] = {}
    for column in columns:
        for name in column.estimates:
            aliases.setdefault(name, {name}).add(column.terms.get(name) or name)

    def matching(option: str, given: Terms) -> dict[str, None]:
        found = []
        for item in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
            if isinstance(item, re.Pattern):
                own = [name for name in aliases if item.search(name)]
            else:
                own = [name for name in aliases if str(item) in aliases[name]]
            if not own:
                raise AblineError(
                    f"{option} has {item!r}, which is no row. {suggestion(str(item), aliases, 'rows')}"
                )
            found += own
        return dict.fromkeys(found)

    dropped = {} if drop is None else matching("drop", drop)
    return [name for name in (aliases if keep is None else matching("keep", keep)) if name not in dropped]


def _label(name: str, labels: Mapping[str, str]) -> str:
    """An interaction without a label of its own takes those of its parts."""
    parts = name.split(":")
    if name not in labels and any(part in labels for part in parts):
        return " × ".join(str(labels.get(part, part)) for part in parts)
    return str(labels.get(name, name))


def _foot(
    columns: Sequence[Column], wanted: Sequence[str] | None, labels: Mapping[str, str]
) -> list[tuple[str, str, list[Any]]]:
    """The key, label and values of each row of statistics. Each absorbed factor is a row."""
    each = [column.statistics for column in columns]
    known = dict.fromkeys(key for own in each for key in own)
    if wanted is None:
        wanted = [key for key in USUAL_STATISTICS if any(own.get(key) is not None for own in each)]
        if all("r2" in own for own in each if "vcov" in own):
            wanted = [key for key in wanted if key != "loglik"]
        if all(own.get("vcov") in (None, "classical") for own in each):
            wanted = [key for key in wanted if key != "vcov"]
    rows = []
    for key in wanted:
        if key not in known:
            raise AblineError(f"stats has {key!r}, which no fit has. {suggestion(key, known, 'statistics')}")
        if key == "random":
            for name in dict.fromkeys(name for own in each for name in own.get(key, ())):
                rows.append((key, str(labels.get(name, name)), [own.get(key, {}).get(name) for own in each]))
            continue
        if key != "absorb":
            rows.append((key, str(labels.get(key, STATISTICS.get(key, key))), [own.get(key) for own in each]))
            continue
        absorbed = [str(own["absorb"]).split(" + ") if own.get("absorb") else [] for own in each]
        for factor in dict.fromkeys(factor for own in absorbed for factor in own):
            values = [
                factor in factors if key in own else None for own, factors in zip(each, absorbed, strict=True)
            ]
            rows.append((key, f"{_label(factor, labels)} effects", values))
    return rows


def _as_numbers(label: str, key: str, values: Sequence[Any]) -> list[list[Any]]:
    """Words become rows of 1 and 0, so that each column is of numbers alone."""
    if not (words := dict.fromkeys(value for value in values if isinstance(value, str))):
        return [[label, key, *values]]
    return [[f"{label}: {word}", key, *(None if v is None else v == word for v in values)] for word in words]


def _legend(columns: Sequence[Column], levels: Sequence[float]) -> list[str]:
    every = [own for column in columns for own in column.estimates.values()]
    sentences = []
    if any(not math.isnan(own.std_error) for own in every):
        sentences.append("Standard errors in parentheses.")
    if levels and any(not math.isnan(own.p_value) for own in every):
        sentences.append(", ".join(f"{'*' * k} p < {level:g}" for k, level in enumerate(levels, 1)) + ".")
    return [" ".join(sentences)] if sentences else []


def _notes(columns: Sequence[Column], headings: Sequence[str], given: object) -> list[str]:
    notes = [] if given is None else name_list("notes", given)
    for heading, column in zip(headings, columns, strict=True):
        if sentences := [column.about, *column.cautions] if given is None else column.cautions:
            notes.append(" ".join([heading if heading.endswith(")") else f"{heading}:", *sentences]))
    return notes


def _written(value: float, digits: int, form: str = "{}") -> str:
    """To so many significant digits, zeros included, but with the whole part in full."""
    if not math.isfinite(value):
        return form.format("NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf")
    scientific = f"{value:.{digits - 1}e}"
    exponent = int(scientific.partition("e")[2])
    text = f"{value:.{max(digits - 1 - exponent, 0)}f}" if -8 < exponent < 12 else scientific
    return Numeral.of(float(value), form.format(text if value else "0"))


def _starred(own: Estimate, digits: int, levels: Sequence[float]) -> str:
    return _written(own.estimate, digits, "{}" + "*" * sum(own.p_value < level for level in levels))


def _error(own: Estimate, digits: int) -> str:
    return "" if math.isnan(own.std_error) else _written(own.std_error, digits, "({})")


def _statistic(value: object, digits: int) -> str:
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    if isinstance(value, Integral):
        return Numeral.of(int(value), str(value))
    if isinstance(value, Real):
        return _written(float(value), digits)
    return "" if value is None else str(value)


def _by_column(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> dict[str, np.ndarray]:
    return {name: np.array([row[place] for row in rows], dtype=object) for place, name in enumerate(names)}
