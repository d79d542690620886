"""Rows in order of time: errors that carry over, and series that wander."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from abline.data.columns import Labels
from abline.diagnose import common_trend
from abline.diagnose.alike import (
    Likeness,
    Residuals,
    Serial,
    combined,
    nested,
    serial,
    serial_of,
    trend,
)
from abline.diagnose.clocks import LEAST_PERIODS, LEAST_TO_CLUSTER, Clock, clocks_of, single_clocks
from abline.diagnose.conclusions import effect_on_errors
from abline.diagnose.general import skipped
from abline.diagnose.mends import WithCovariance, refit, spelt
from abline.diagnose.structure import Grouping, Structure
from abline.formula.syntax import quoted
from abline.inference.covariance import HAC, Covariance
from abline.numerics.standardise import centred_within
from abline.results.finding import Finding, Mend

LEVEL, CORRELATION = 0.004, 0.2
PERSISTENT, BY_ITSELF, LEFT_BY_A_CURVE = 0.6, 0.9, 0.55  # the second for a response that wanders alone
# Rows × Durbin–Watson's d for a random walk stays below the first 99 times in 100. Each series that it is
# regressed on adds the second (Sargan and Bhargava, 1983; Engle and Yoo, 1987).
WANDERS, FOR_EACH_SERIES = 40.0, 15.0
IN_RUNS, LEAST_VALUES = 0.8, 20  # a share of the neighbours; distinct values of the response


class Run(NamedTuple):
    """Residuals that carry over along a clock, in one series or within each of some `groups`."""

    clock: Clock
    groups: Grouping | None
    found: Serial


def findings(structure: Structure) -> list[Finding]:
    wandering, carried_over = _in_time(structure)
    if wandering.status == "clear":
        clock = next(iter(clocks_of(structure)), None)
        if clock and clock.timely and len(np.unique(clock.values)) == len(clock.values):
            wandering = common_trend.finding(structure, clock.name, wandering)
    return [wandering, carried_over]


def _in_time(structure: Structure) -> list[Finding]:
    fit = structure.fit
    if fit.sample.census.repeats:
        reason = "Rows with frequencies have no order in time."
        return [skipped("non_stationary", reason), skipped("autocorrelation", reason)]
    method = "correlation of neighbouring residuals, in the order of the rows and of each column of times"
    threshold = f"p < {LEVEL} and its size is {CORRELATION} or more"
    message = "Neighbouring rows were not found to be alike."
    if any(own.role == "clusters" for own in structure.allowed):
        message = "The standard errors allow for any within a cluster, and none was found between clusters."
    clear = Finding("autocorrelation", "clear", method, message, threshold)
    steady = Finding(
        "non_stationary",
        "clear",
        "rows × Durbin–Watson's d, against that of unrelated random walks",
        "The residuals were not found to wander.",
        "it is no larger than theirs, and the series themselves wander",
    )
    runs = _runs(structure, structure.residuals)
    at_first = max((abs(run.found.correlation) for run in runs), default=0)
    if any(_matters(run, len(runs)) for run in runs):
        runs = _runs(structure, structure.straightened)
    if not runs:
        reason = "The rows are too few, or sorted by the response, and no column of times was found."
        return [skipped("non_stationary", reason), skipped("autocorrelation", reason)]
    strong = [run for run in runs if _matters(run, len(runs))]
    run = max(strong or runs, key=lambda run: run.found.gain * (1 if run.groups is None else 1.2))
    clear = replace(clear, statistic=run.found.correlation, p_value=min(run.found.p_value * len(runs), 1.0))
    if not strong:
        return [steady, clear]
    if abs(run.found.correlation) < LEFT_BY_A_CURVE * at_first:
        return [steady, clear.put_off("the missing curve")]
    if run.groups:
        return [steady, _in_a_panel(structure, run, clear)]
    if not run.clock.timely and (column := _sorted_by(structure, run)):
        message = f"Neighbouring rows are alike only in so far as the table is arranged by {column}."
        return [steady, replace(clear, message=message)]
    return [_wandering(structure, run, steady), _in_a_series(structure, run, clear)]


def is_part_of_time(structure: Structure, groups: Grouping, found: Likeness) -> bool:
    """Whether the groups are stretches of one series, as years are: their likeness runs across their ends."""
    for clock in single_clocks(structure, clocks_of(structure)):
        earlier, later = clock.pairs(structure.case.rows.whole)
        inside = groups.codes[earlier] == groups.codes[later]
        if inside.all() or (~inside).sum() >= 1.2 * groups.levels or not inside.any():
            continue
        if isinstance(structure.fit.covariance, HAC):
            return True
        r = structure.straightened.values
        rho = float(np.clip(r[later] @ r[earlier] / (r @ r) * len(r) / len(later), 0, 0.99))
        steps = (r[later] - rho * r[earlier])[~inside]
        variance, fresh = np.mean(r * r), r[later][~inside]
        across = np.sum(fresh**2 / variance - steps**2 / (variance * (1 - rho**2)) - np.log1p(-(rho**2))) / 2
        if across > 0 and serial_of(rho, len(later)).gain > found.gain:
            return True
    return False


def is_sorted_by_a_predictor(structure: Structure) -> bool:
    """Then neighbours are near each other on any curve that the model lacks."""
    moves = (np.sign(np.diff(values)) for values in structure.trial.subject.numbers.values())
    return any(own.any() and abs(own.sum()) == np.abs(own).sum() for own in moves)


def _matters(run: Run, tests: int) -> bool:
    return run.found.p_value * tests < LEVEL and abs(run.found.correlation) >= CORRELATION


def _runs(structure: Structure, residuals: Residuals) -> list[Run]:
    clocks, whole, runs = clocks_of(structure), structure.case.rows.whole, []
    # Effects that are not among the columns make a level's rows unlike. They are tested by themselves below.
    hidden = structure.fit.sample.design.absorbed or not structure.x.size
    clusters = [
        own.codes
        for own in (*structure.allowed, *structure.candidates)
        if own.role != "unused" and (hidden or own.role != "fixed")
    ]
    for clock in single_clocks(structure, clocks):
        earlier, later = clock.pairs(whole)
        apart = np.all([own[earlier] != own[later] for own in clusters] or [later >= 0], axis=0)
        if found := serial(residuals, earlier[apart], later[apart]):
            runs.append(Run(clock, None, found))
    for groups in structure.candidates:
        if len(groups.codes) < LEAST_PERIODS * groups.levels or structure.is_allowed_for(groups):
            continue
        if own := _clock_within(structure, groups, clocks):
            earlier, later = own.pairs(whole, groups.codes)
            r = centred_within(residuals.values, groups.codes)
            if len(later) >= 20 and r.any():
                expected = -np.mean(1 / np.maximum(groups.sizes[groups.codes[later]] - 1, 1))
                found = serial_of(
                    r[later] @ r[earlier] / (r @ r) * len(r) / len(later) - expected, len(later)
                )
                runs.append(Run(own, groups, found))
    return runs


def _clock_within(structure: Structure, groups: Grouping, clocks: list[Clock]) -> Clock | None:
    """Times that the groups share, each having a time once. Or else the order of rows that come in blocks."""
    if groups.role == "unused" and groups.values is not None and groups.levels < LEAST_TO_CLUSTER:
        return None
    if any(clock.timely and clock.name == groups.name for clock in clocks):
        return None
    for clock in clocks:
        times = np.unique(clock.values, return_inverse=True)[1]
        shared = 2 * (times.max() + 1) <= len(times) and not nested(groups.codes, times)
        likely = clock.timely or groups.levels >= LEAST_TO_CLUSTER
        if likely and shared and combined(groups.codes, times).max() + 1 == len(times):
            return clock
    blocks = np.count_nonzero(np.diff(groups.codes)) < groups.levels
    if blocks and groups.role == "fixed" and groups.levels >= LEAST_TO_CLUSTER:
        return Clock("", structure.batch.positions * 1.0, False, True)
    return None


def _sorted_by(structure: Structure, run: Run) -> str:
    """A column by which the rows are arranged, and which accounts for their likeness."""
    residuals, (earlier, later) = structure.straightened, run.clock.pairs(structure.case.rows.whole)
    for name, column in structure.columns.items():
        values = column.codes if isinstance(column, Labels) else np.nan_to_num(column.values)
        codes = np.unique(values, return_inverse=True)[1]
        moves = np.sign(values[later] - values[earlier])
        if codes.max() < 30 and 0 < np.count_nonzero(moves) <= 1.5 * codes.max() + 1:
            given = 1.0 * (codes[:, None] == np.arange(codes.max() + 1))
        elif name != run.clock.name and moves.any() and abs(moves.sum()) >= 0.8 * np.abs(moves).sum():
            given = trend(values, 3)
        else:
            continue
        left = serial(residuals.given(given), earlier, later)
        if left is None or not _matters(run._replace(found=left), 1):
            return name
    return ""


def _along(clock: Clock) -> str:
    if clock.name and (clock.timely or not clock.as_they_stand):
        return f"In order of {clock.name}"
    return "In the order of the rows"


def _in_a_series(structure: Structure, run: Run, clear: Finding) -> Finding:
    fit, (clock, _, found) = structure.fit, run
    message = f"{_along(clock)}, neighbouring residuals have a correlation of {found.correlation:.2f}"
    time = None if clock.as_they_stand else clock.name
    if isinstance(fit.covariance, HAC) and time in (None, fit.covariance.arguments().get("time")):
        return replace(
            clear, message=f"{message}, but the {fit.covariance.name} standard errors allow for it."
        )
    if not clock.timely and (shared := _shared_response(structure, run, clear)):
        return shared
    condition = "Allow for it:"
    if not clock.timely:
        condition = (
            "No column was found to explain that. If neighbours share a place or a batch, add a column that "
            "names it, and check again. If the order is one of time or distance, keep it and allow for it:"
        )
    mends: list[Mend] = [WithCovariance(Covariance.of("HAC", time=time))]
    if fit.verb in ("lm", "gls", "line"):
        options = {"correlation": "ar1"} | ({"time": time} if time else {})
        mends.insert(0 if fit.verb == "gls" else 1, refit(fit, None, "gls", **options))
    if fit.verb == "smooth":
        curve = f"{fit.sample.design.response} ~ s({fit.x_name})"  # type: ignore[attr-defined]
        mends = [refit(fit, curve, "gam", vcov="HAC")]
    return _concern(
        structure,
        replace(
            clear,
            message=f"{message}, and the fit takes them for independent.",
            values={"timely": clock.timely},
        ),
        condition,
        mends,
    )


def _shared_response(structure: Structure, run: Run, clear: Finding) -> Finding | None:
    """A response of many values that stays the same for long runs was measured on groups, and names them."""
    y, names = structure.y, structure.case.response_columns
    earlier, later = run.clock.pairs(structure.case.rows.whole)
    same, sizes = np.mean(y[earlier] == y[later]), np.unique(y, return_counts=True)[1]
    if len(names) != 1 or same < IN_RUNS or len(sizes) < LEAST_VALUES or sizes.max() > len(y) / 4:
        return None
    message = f"{names[0]} is the same in {same:.0%} of neighbouring rows, as if measured on groups of rows."
    if any(own.role == "clusters" and nested(own.codes, y) for own in structure.allowed):
        return replace(clear, message=f"{message} The standard errors are clustered by such groups.")
    message += " The fit counts each row as fresh evidence."
    remedy = "Cluster by the column that names the groups. If there is none, their values can stand for it:"
    mend = WithCovariance(Covariance.of(cluster=names[0]))
    return _concern(structure, replace(clear, message=message, terms=names), remedy, [mend])


def _in_a_panel(structure: Structure, run: Run, clear: Finding) -> Finding:
    fit, clock, groups = structure.fit, run.clock, run.groups
    assert groups is not None
    message = (
        f"{_along(clock)}, neighbouring residuals of the same {groups.name} have a correlation of "
        f"{run.found.correlation:.2f}, and the fit takes them for independent."
    )
    mends: list[Mend] = []
    if groups.levels >= LEAST_TO_CLUSTER:
        mends = [WithCovariance(Covariance.of(cluster=groups.name))]
    elif clock.name:  # too few series to cluster by
        mends = [WithCovariance(Covariance.of("HAC", time=clock.name))]
    if fit.verb in ("lm", "gls"):
        options = {"correlation": "ar1", "group": groups.name} | ({"time": clock.name} if clock.name else {})
        mends.insert(int(groups.levels >= LEAST_TO_CLUSTER), refit(fit, None, "gls", **options))
    if isinstance(fit.covariance, HAC) and fit.covariance.arguments().get("time") == clock.name:
        return replace(
            clear, message=f"Rows near in {clock.name} are alike, but the HAC errors allow for it."
        )
    concern = replace(clear, message=message, terms=[groups.name])
    return _concern(structure, concern, f"Allow for it within each {groups.name}:", mends)


def _concern(structure: Structure, finding: Finding, remedy: str, mends: list[Mend]) -> Finding:
    case, concern = structure.case, replace(finding, status="concern")
    if (mend := case.first_sound(*mends)) is None:
        return replace(concern, remedy="This model cannot allow for that; ab.lm and ab.gls can.")
    if case.rows.whole and case.small and (other := case.tried(mend)):
        concern = replace(
            concern, message=f"{concern.message} {effect_on_errors(case.small, other, True)}".strip()
        )
    return replace(concern, remedy=remedy, mend=mend)


def _wandering(structure: Structure, run: Run, steady: Finding) -> Finding:
    fit, clock, rows = structure.fit, run.clock, structure.case.rows
    earlier, later = clock.pairs(rows.whole)

    def roughness(values: np.ndarray) -> float:
        return rows.total * float(np.mean(np.square(values[later] - values[earlier])) / np.var(values))

    series = [
        name
        for name, own in structure.trial.subject.numbers.items()
        if np.ptp(own) and roughness(own) < WANDERS
    ]
    found = replace(steady, statistic=roughness(structure.pearson[0]))
    if run.found.correlation < (PERSISTENT if series else BY_ITSELF) or roughness(structure.y) > WANDERS:
        return found
    if not series and found.statistic > WANDERS:
        return found
    if found.statistic > WANDERS + FOR_EACH_SERIES * min(len(series), 5):
        return replace(found, message="The series wander, but together: the residuals keep coming back.")
    # The time itself and a step are slow too, but they do not wander.
    numbers = structure.trial.subject.numbers
    others = [name for name in series if name != quoted(clock.name) and len(np.unique(numbers[name])) > 2]
    what = f"and {others[0]} wander" if others else "wanders"
    harm = "Such series look related even when they are not"
    if not others:
        harm = "Such a series has no level or trend to return to"
    message = (
        f"{_along(clock)}, {fit.sample.design.response} {what}, and so do the residuals. {harm}, and no "
        "standard error can mend that."
    )
    concern = replace(found, status="concern", message=message, terms=series)
    remedy = "Model the changes from one period to the next instead."
    if fit.verb not in ("lm", "gls", "line", "robust") or not fit.sample.design.layout.intercept:
        return replace(concern, remedy=remedy)
    column = structure.columns.get(clock.name)
    design = fit.sample.design
    along = [*design.columns_of(*series), *design.columns_of(*design.layout.kinds), *design.columns]
    drift = f"seq_along({quoted(along[0])})"
    if column is not None and not isinstance(column, Labels):
        drift = "" if clock.name in structure.case.used else quoted(clock.name)
    options = {"correlation": "random_walk"} | ({} if clock.as_they_stand else {"time": clock.name})
    if (mend := structure.case.first_sound(refit(fit, spelt(fit, add=drift), "gls", **options))) is None:
        return replace(concern, remedy=remedy)
    remedy += " The coefficients keep their meaning, and a trend takes up any drift:"
    return replace(concern, remedy=remedy, mend=mend)
