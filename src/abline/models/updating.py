"""The same call again, with some of its arguments changed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from inspect import signature
from typing import Any

from abline.data.columns import Labels, Numbers
from abline.data.open import open_source
from abline.data.source import Source
from abline.formula.sample import Sample
from abline.formula.syntax import Name
from abline.inference.covariance import HAC, Cluster, Covariance
from abline.models import registry
from abline.models.model import F
from abline.models.record import Record
from abline.results.errors import AblineError, suggestion
from abline.results.wording import count, listing

COVARIANCE_OPTIONS = ("vcov", "cluster", "lags", "time")


def options_of(fit: Record) -> dict[str, object]:
    """The model's options, with an array for each that was given as one."""
    options, added = fit.model.options(), fit.sample.source.added
    for name, value in options.items():
        if isinstance(value, Name):
            column = added.get(value.name)
            options[name] = (
                value.name
                if column is None
                else column.texts()
                if isinstance(column, Labels)
                else column.values.copy()
            )
    return options


def updated(fit: F, formula: str | None, data: object, options: Mapping[str, Any]) -> F:
    known = list(signature(registry.function(fit.verb)).parameters)[2:]
    for name in options:
        if name not in known:
            raise AblineError(f"{fit.verb} has no option {name!r}. {suggestion(name, known, 'options')}")
    of_covariance = set(COVARIANCE_OPTIONS) - set(fit.model.roles)  # the lasso's clusters make its folds
    covariance = _covariance(fit.covariance, {name: options[name] for name in of_covariance & set(options)})
    changes = {name: value for name, value in options.items() if name not in of_covariance}
    model = fit.model.changed(formula, changes)
    source, omit = fit.sample.source, fit.sample.specification.omit
    if data is not None:
        source = open_source(data)
        stale = [name for name in _arrays(fit) if name not in options]
        if isinstance(covariance, Cluster) and isinstance(covariance.by, Labels) and "cluster" not in options:
            stale.append("cluster")
        if isinstance(covariance, HAC) and isinstance(covariance.time, Labels | Numbers):
            stale.append("time")
        if stale:
            raise AblineError(
                f"{listing(stale)} came as an array for the old data. Give it again for the new."
            )
        _require_same_rows(fit.sample, source)
    found = model.fit_to(source, omit)
    return replace(found, context=fit.context if data is None else ()).under(covariance)


def _arrays(fit: Record) -> list[str]:
    return [name for name, role in fit.model.roles.items() if getattr(fit.model, name) == Name(role)]


def _covariance(old: Covariance, options: Mapping[str, Any]) -> Covariance:
    """Each argument that is not given stays, where it can go with those that are."""
    given = {name: options[name] for name in COVARIANCE_OPTIONS if name in options}
    if not given:
        return old
    if isinstance(old, Cluster) and given.keys() == {"vcov"} and given["vcov"] in ("CR2", "HC0", "HC1"):
        given["cluster"] = old.by
    if isinstance(old, HAC) and given.get("vcov", "HAC") == "HAC" and given.get("cluster") is None:
        given = {"vcov": "HAC", "lags": None if "vcov" in given else old.lags, "time": old.time} | given
    return Covariance.of(**given)


def _require_same_rows(old: Sample, new: Source) -> None:
    """Rows were left out by position, which in another table may be other rows."""
    omit = old.specification.omit
    if not omit:
        return
    shared = [name for name in old.source.names if name in new.names and name not in old.source.added]
    alike = new.count_rows() == old.census.total and new.row_names(omit) == old.source.row_names(omit)
    if alike:
        before, after = (source.take(omit, shared) for source in (old.source, new))
        same = [
            list(before[name].as_labels().texts()) == list(after[name].as_labels().texts()) for name in shared
        ]
        alike = sum(same) >= max(len(same) / 2, 1)  # some columns may have been corrected
    if not alike:
        raise AblineError(
            f"This fit leaves out {count(len(omit), 'row')}, which the new data does not have in the same "
            "places. Fit the new data afresh, and then use without()."
        )
