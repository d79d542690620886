"""What leaving each row out of both stages would do, exactly (Phillips, 1977)."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from abline.formula.design import Batch
from abline.inference.absorbed import WithinWorking, with_effects
from abline.inference.working import Working
from abline.models.iv.evidence import unexplained
from abline.numerics.double_double import rounded

if TYPE_CHECKING:
    from abline.models.iv.fit import IvFit


class Deleted(NamedTuple):
    """For each row, weighted. `changes` are the estimates less those without it, in the basis's coordinates.

    With absorbed effects there is one more coordinate: the direction among them that the row itself has.
    """

    x: np.ndarray
    residual: np.ndarray
    changes: np.ndarray
    sigma: np.ndarray


def deletion_columns(fit: IvFit, batch: Batch) -> dict[str, np.ndarray]:
    """The leverages are those of the second stage."""
    deleted, basis = without_each(fit, batch), fit.estimates.basis
    leverage = fit.working(batch).leverage(basis)
    room = np.sqrt(np.where(leverage < 1, 1 - leverage, np.nan))
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = _dots(deleted.x, deleted.changes) / np.linalg.norm(deleted.x, axis=1)
        return {
            "leverage": leverage,
            "std_residual": deleted.residual / (np.sqrt(fit.dispersion) * room),
            "student_residual": deleted.residual / (deleted.sigma * room),
            "cooks_d": _dots(deleted.changes, deleted.changes)
            / (fit.dispersion * (basis.rank + batch.design.absorbed_rank)),
            "dffits": shift / deleted.sigma,
        }


def scaled_changes(fit: IvFit, batch: Batch) -> np.ndarray:
    deleted, root = without_each(fit, batch), fit.estimates.basis.root
    with np.errstate(divide="ignore", invalid="ignore"):
        return (
            deleted.changes[:, : root.shape[1]]
            @ (root.T / np.linalg.norm(root, axis=1))
            / deleted.sigma[:, None]
        )


def without_each(fit: IvFit, batch: Batch) -> Deleted:
    """Without a row, X'PX loses x x' and gains v v' / (1 − h), for its first-stage residuals v
    and leverage h.
    """
    first, basis = fit.first, fit.estimates.basis
    scale = np.ones(len(batch)) if batch.weights is None else np.sqrt(batch.weights)
    instruments = with_effects(Working(first.roles.instruments(batch), batch.weights, scale), batch)
    room = 1 - instruments.leverage(first.solution.basis)
    stretch = scale / np.sqrt(np.where(room > 0, room, np.inf))
    to_basis = rounded(basis.whitener)[list(first.roles.endogenous)]
    x, v = basis.whiten(batch.x) * scale[:, None], (first.errors(batch) * stretch).T @ to_basis
    if isinstance(instruments, WithinWorking):
        x, v = np.column_stack([x, np.sqrt(instruments.effects_leverage)]), np.pad(v, ((0, 0), (0, 1)))
    residual, spare = fit.residual(batch) * scale, unexplained(fit, batch) * stretch
    xx, xv, vv = _dots(x, x), _dots(x, v), _dots(v, v)
    determinant = (1 - xx) * (1 + vv) + xv * xv
    determinant = np.where(determinant > 1e-10 * (1 + vv), determinant, np.nan)
    along_x = ((1 + vv) * residual - xv * spare) / determinant
    along_v = -((1 - xx) * spare + xv * residual) / determinant
    changes = x * along_x[:, None] + v * along_v[:, None]
    moved, products = changes[:, : basis.rank] @ to_basis.T, fit.products
    rss = (
        fit.rss
        + 2 * moved @ products[:-1, -1]
        + _dots(changes, changes)
        + _dots(moved @ products[:-1, :-1], moved)
    )
    rss -= np.square(residual + _dots(x, changes))
    df = fit.df_residual - 1
    return Deleted(x, residual, changes, np.sqrt(np.where(rss < 1e-13 * fit.rss, 0.0, rss) / (df or np.nan)))


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)
