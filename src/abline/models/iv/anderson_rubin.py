"""The Anderson–Rubin confidence set, whose coverage holds however weak the instruments are.

A value belongs if the excluded instruments do not explain the residuals that it would leave. With several
endogenous columns the others take their most favourable values (Guggenberger, Kleibergen, Mavroeidis and
Chen, 2012).
"""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from abline.models.iv.evidence import is_definite, residual_effects
from abline.models.iv.stages import endogenous_names
from abline.numerics import tails
from abline.results.errors import AblineError, require_fraction
from abline.results.table import Table
from abline.results.wording import listing, number

if TYPE_CHECKING:
    from abline.models.iv.fit import IvFit

Pieces = list[tuple[float, float]]


def anderson_rubin(fit: IvFit, level: float) -> Table:
    from scipy.special import fdtri

    require_fraction("level", level)
    first, names = fit.first, endogenous_names(fit.sample, fit.first)
    if not fit.rss:
        fit.refuse("Anderson–Rubin set", "it fits the response exactly")
    if fit.covariance.robust and len(names) > 1:
        fit.refuse(
            "Anderson–Rubin set for several endogenous columns under a robust covariance",
            "use with_vcov('classical')",
        )
    df = first.excluded_rank - len(names) + 1
    critical = df * float(fdtri(df, fit.evidence.df, level))
    rows, notes = list[tuple[str, float, float]](), list[str]()
    for place, (name, column) in enumerate(zip(names, first.roles.endogenous, strict=True)):
        pieces = _robust_set(fit, critical) if fit.covariance.robust else _classical_set(fit, place, critical)
        estimate = fit.estimates.values[column]
        rows += [(name, estimate + low, estimate + high) for low, high in pieces] or [
            (name, math.nan, math.nan)
        ]
        if not pieces:
            notes.append(
                f"The set for {name} is empty: the instruments disagree, so some are probably invalid."
            )
        elif math.isinf(pieces[-1][1]):
            notes.append(
                f"The set for {name} is unbounded: the instruments are too weak to rule out large effects."
            )
    notes += fit.estimates.covariance_notes
    columns = dict(zip(("term", "lower", "upper"), map(list, zip(*rows, strict=True)), strict=True))
    return Table(columns, title=f"Anderson–Rubin {100 * level:g}% confidence set", notes=notes)


def with_anderson_rubin(fit: IvFit, level: float) -> Table:
    """`tidy`, with the endogenous columns' intervals and p-values from this test in place of Wald's.

    Their t statistics would belie those p-values, and so are NaN.
    """
    columns, names = fit.estimates.tidy(level), endogenous_names(fit.sample, fit.first)
    rows = list(fit.first.roles.endogenous)
    columns["statistic"][rows] = math.nan
    if "df" in columns:
        columns["df"] = columns["df"].copy()
        columns["df"][rows] = math.nan
    try:
        sets = anderson_rubin(fit, level)
    except AblineError as error:
        for name in ("p_value", "conf_low", "conf_high"):
            columns[name][rows] = math.nan
        return Table(columns, notes=[str(error)])
    notes: list[str] = []
    for place, (name, row) in enumerate(zip(names, rows, strict=True)):
        own = sets["term"] == name
        columns["conf_low"][row], columns["conf_high"][row] = sets["lower"][own][0], sets["upper"][own][-1]
        columns["p_value"][row] = _p_value(fit, place, -fit.estimates.values[row])
        if own.sum() > 1:
            gaps = zip(sets["upper"][own][:-1], sets["lower"][own][1:], strict=True)
            between = listing(f"{number(low)} to {number(high)}" for low, high in gaps)
            notes.append(f"Within the interval for {name}, values from {between} are rejected.")
    notes += [note for note in sets.notes if note not in fit.estimates.covariance_notes]
    return Table(columns, notes=notes)


def has_anderson_rubin(fit: IvFit) -> bool:
    try:
        anderson_rubin(fit, 0.95)
    except AblineError:
        return False
    return True


def _p_value(fit: IvFit, place: int, distance: float) -> float:
    """Of the value that lies this far from the estimate."""
    from scipy.linalg import eigvals

    effects, errors = _reduced_form(fit)
    mix = np.eye(len(errors))
    mix[place, -1] = -distance
    mix = np.delete(mix, place, axis=1)
    effects, df = effects @ mix, fit.first.excluded_rank - mix.shape[1] + 1
    if meats := fit.evidence.meats:
        spread = meats[0] + distance * meats[1] + distance**2 * meats[2]
        statistic = effects[:, 0] @ np.linalg.pinv(spread, hermitian=True) @ effects[:, 0]
    else:
        ratios = eigvals(effects.T @ effects, mix.T @ errors @ mix)
        statistic = np.nanmin(np.abs(ratios)) * fit.evidence.df
    return float(tails.f_tail(statistic / df, df, fit.evidence.df))


def _reduced_form(fit: IvFit) -> tuple[np.ndarray, np.ndarray]:
    """The instruments' effects on the endogenous columns and the residuals, and the products of the rest."""
    effects = np.column_stack([fit.first.effects[:, :-1], residual_effects(fit)])
    errors = fit.products.copy()
    errors[-1, -1] -= effects[:, -1] @ effects[:, -1]
    return effects, errors


def _classical_set(fit: IvFit, place: int, critical: float) -> Pieces:
    """Distances d from the estimate at which a quadratic form in (−d, 1) is not positive."""
    effects, errors = _reduced_form(fit)
    scales = np.sqrt(fit.products.diagonal() + np.square(effects).sum(axis=0))
    form = (effects.T @ effects - critical / fit.evidence.df * errors) / np.outer(scales, scales)
    own, others = [place, len(form) - 1], [k for k in range(len(form) - 1) if k != place]
    nuisance, across = form[np.ix_(others, others)], form[np.ix_(others, own)]
    if others and np.linalg.eigvalsh(nuisance)[0] <= 0:
        return [(-math.inf, math.inf)]
    (a, b), (_, c) = form[np.ix_(own, own)] - across.T @ np.linalg.solve(nuisance, across)
    return _where_definite([np.array([[v]]) for v in (-c, 2 * b, -a)], scales[-1] / scales[place])


def _robust_set(fit: IvFit, critical: float) -> Pieces:
    """g'S⁻¹g is below the critical value where that value times S, less g g', is positive definite."""
    meats, effect, residual = fit.evidence.meats, fit.first.effects[:, 0], residual_effects(fit)
    if meats is None or not is_definite(meats[0]):
        fit.refuse("Anderson–Rubin set here", "the covariance of the instruments' effects is singular")
    cross = np.outer(residual, effect)
    outers = np.outer(residual, residual), -cross - cross.T, np.outer(effect, effect)
    unit = math.sqrt(fit.rss / (fit.products[0, 0] + effect @ effect))
    terms = [(critical * meats[k] - outers[k]) * unit**k / fit.rss for k in range(3)]
    return _where_definite(terms, unit)


def _where_definite(terms: list[np.ndarray], unit: float) -> Pieces:
    """The intervals of t × unit in which terms[0] + t terms[1] + t² terms[2] is positive definite."""
    from scipy.linalg import eigvals

    constant, linear, square = (term / max(np.abs(other).max() for other in terms) for term in terms)
    one, zero = np.eye(len(constant)), np.zeros_like(constant)
    roots = eigvals(np.block([[zero, one], [-constant, -linear]]), np.block([[one, zero], [zero, square]]))
    cuts = np.unique(roots[np.isfinite(roots) & (roots.imag == 0)].real).tolist()
    span = 2 * max(map(abs, cuts), default=0.0) + 1
    pieces: Pieces = []
    for low, high in pairwise([-math.inf, *cuts, math.inf]):
        t = (max(low, -span) + min(high, span)) / 2
        if np.linalg.eigvalsh(constant + t * linear + t * t * square)[0] > 0:
            start = pieces.pop()[0] if pieces and pieces[-1][1] == low * unit else low * unit
            pieces.append((start, high * unit))
    return pieces
