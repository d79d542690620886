"""Structure: the form of the errors' covariance that was asked for, and how it orders the rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from abline.formula.design import Batch
from abline.formula.sample import Sample
from abline.formula.syntax import Name
from abline.models.correlated.groups import Groups
from abline.numerics.covariance.correlations import (
    Correlation,
    Exchangeable,
    Independence,
    Serial,
    random_walk,
)
from abline.results.errors import AblineError, require_choice

GROUP, TIME, STRATUM = "(group)", "(time)", "(variance)"


@dataclass(frozen=True)
class Structure:
    """The group, the time and the factor of the variances are in the Sample, under their roles."""

    correlation: str | None
    power: bool

    @classmethod
    def of(cls, correlation: Any, group: Any, time: Any, variance: Any) -> Structure:
        require_choice("correlation", correlation, (None, "ar1", "exchangeable", "random_walk"))
        if correlation == "random_walk" and group is not None:
            raise AblineError(
                "A random walk is for one series. For several, use lm with absorb= and cluster=."
            )
        if correlation is None and group is not None:
            raise AblineError(
                "group= says within what the errors are correlated, so give correlation='ar1' or "
                "'exchangeable' too. For a variance in each group, use variance=."
            )
        if correlation not in ("ar1", "random_walk") and time is not None:
            raise AblineError(
                "time= is for correlation='ar1' or 'random_walk'. Give that too, or leave time out."
            )
        if correlation == "exchangeable" and group is None:
            raise AblineError("An exchangeable correlation needs group=, the column that groups the rows.")
        return cls(correlation, isinstance(variance, str) and variance == "power")


def name_of(sample: Sample, role: str) -> str:
    """The column that plays this role, or the option's name if it was given as an array."""
    node = sample.design.variables[role]
    return role.strip("()") if node == Name(role) else getattr(node, "name", node.text)


@dataclass(frozen=True)
class Arrangement:
    """`order` sorts the rows by group and time; `numbers` are the groups of the rows so sorted."""

    groups: Groups | None
    order: np.ndarray
    numbers: np.ndarray
    family: Serial | Exchangeable | None
    known: Correlation = field(default_factory=Independence)  # if there is no family to estimate

    @classmethod
    def of(cls, structure: Structure, sample: Sample, batch: Batch) -> Arrangement:
        groups, numbers, order = None, np.zeros(len(batch), np.intp), np.arange(len(batch))
        if structure.correlation is None:
            return cls(groups, order, numbers, None)
        if GROUP in batch.values:
            groups, numbers = Groups.learn(name_of(sample, GROUP), [GROUP], batch)
            if len(groups) == len(batch):
                raise AblineError(
                    f"Each level of {groups.name} has one row, so there is no correlation to estimate. Give "
                    "the column that the rows of a group share."
                )
        timed = TIME in batch.values
        order = np.lexsort((batch[TIME], numbers)) if timed else np.argsort(numbers, kind="stable")
        numbers = numbers[order]
        if structure.correlation == "exchangeable":
            return cls(groups, order, numbers, Exchangeable(np.bincount(numbers)))
        times = batch[TIME][order] if timed else np.arange(len(batch), dtype=float)
        if (tied := np.flatnonzero((np.diff(times) == 0) & (np.diff(numbers) == 0))).size:
            first, second = sample.source.row_names(batch.positions[order[tied[0] : tied[0] + 2]].tolist())
            mend = (
                f" within one level of {groups.name}"
                if groups
                else ". If they are of different series, give group="
            )
            raise AblineError(
                f"Errors that carry over need distinct times, but rows {first} and {second} have the same "
                f"{name_of(sample, TIME)}{mend}."
            )
        if structure.correlation == "random_walk":
            return cls(groups, order, numbers, None, random_walk(times))
        return cls(groups, order, numbers, Serial.of(numbers, times))
