"""The call that made a fit: as it is saved, and made again on the fitted table."""

from __future__ import annotations

from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np

from abline.models import registry
from abline.models.fit import Fit
from abline.models.model import Functions
from abline.models.system.member import EquationFit
from abline.results.errors import AblineError, gathered_warnings
from abline.results.wording import listing
from abline.saved.codec import PLAIN, Codec, Unwritable, as_object
from abline.saved.fit import SavedFit

PER_ROW = ("weights", "frequency", "cluster")


def _write_option(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {"named": {str(name): _write_option(own) for name, own in value.items()}}
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_write_option(own) for own in value]
    return PLAIN.write(value)


def _read_option(value: Any) -> Any:
    if isinstance(value, dict) and "named" in value:
        return {name: _read_option(own) for name, own in as_object(value["named"]).items()}
    return [_read_option(own) for own in value] if isinstance(value, list) else PLAIN.read(value)


OPTION = Codec(_write_option, _read_option)


def whole_call(fit: Fit) -> Fit:
    """The fit that the user's call returned."""
    return fit.system if isinstance(fit, EquationFit) else fit


def split_options(fit: Fit, options: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Those that can be saved, and the names of those that have a value for each row."""
    kept, arrays = {}, []
    for name, value in options.items():
        if name == "functions" or value is None:
            continue
        two_columns = name == "cluster" and isinstance(value, tuple) and len(value) == 2
        try:
            if name in (*PER_ROW, *fit.model.roles) and not (isinstance(value, str) or two_columns):
                raise Unwritable(name)
            OPTION.write(value)
            kept[name] = value
        except Unwritable:
            arrays.append(name)
    return kept, arrays


def refitted(saved: SavedFit, data: object, functions: Functions | None) -> Fit:
    """The saved call on `data`, which must give the saved estimates."""
    model = saved.model
    if saved.verb not in registry.FAMILIES:
        raise AblineError(
            "A pooled fit was made from several filled tables, so data= cannot give them back. Impute and "
            "fit again, or load it without data=."
        )
    if model.arrays:
        raise AblineError(
            f"{listing(model.arrays)} came as an array, which is not saved, so data= cannot give back this "
            "fit. Fit it again; a model keeps the name of a column."
        )
    function = registry.function(saved.verb)
    options = {**model.arguments, **(saved.covariance.arguments() if saved.covariance.robust else {})}
    if functions:
        options["functions"] = functions
    if unknown := options.keys() - list(signature(function).parameters)[2:]:
        raise AblineError(
            f"The saved model has options that {saved.verb} does not: {listing(sorted(unknown))}."
        )
    with gathered_warnings():
        fit = function(model.formula, data, **options)
        fit = fit.without(list(model.omitted)) if model.omitted else fit
    fit = fit if model.equation is None else fit.equation(model.equation)
    if difference := _difference(saved, fit):
        raise AblineError(
            f"This is not the table that the model was fitted to: {difference}. To predict new rows, load "
            "the model without data= and give them to predict."
        )
    return fit


def _difference(saved: SavedFit, fit: Fit) -> str:
    """A search may stop a little elsewhere on another machine, so estimates need not agree to every digit."""
    before, after = saved.estimates, fit.estimates
    if fit.sample.census.used != saved.sample.census.used:
        return f"it has {fit.sample.census.used:,} usable rows, and that had {saved.sample.census.used:,}"
    if before.names != after.names:
        return "it gives other coefficients"
    slack = 1e-6 * np.abs(before.values) + 1e-4 * np.nan_to_num(before.se)
    same = ~(np.abs(after.values - before.values) > slack) & (
        np.isnan(after.values) == np.isnan(before.values)
    )
    if not (same & np.isclose(after.se, before.se, rtol=1e-3, atol=0, equal_nan=True)).all():
        return "it gives other estimates or standard errors"
    old, new = saved.statistics(), fit.statistics()
    for name in {"deviance", "r2", "misclassified"}.intersection(old, new):
        if not np.isclose(new[name], old[name], rtol=1e-6, atol=1e-12, equal_nan=True):
            return "it is fitted better or worse"
    return ""
