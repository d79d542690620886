"""The schema of coefficients, their covariance and their degrees of freedom."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from abline.incomplete.pool import PooledEstimates
from abline.inference.estimates import Estimates
from abline.inference.freedom import Freedom, Shares
from abline.models.glmm.freedom import GlmmEstimates
from abline.models.line.uncertainty import ResampledEstimates
from abline.models.mixed.satterthwaite import SatterthwaiteEstimates
from abline.models.quantile.ranks import RankEstimates
from abline.models.record import Record
from abline.models.shrunken import ShrunkenEstimates
from abline.models.system.estimates import SystemEstimates
from abline.numerics.solution import Alias, Basis
from abline.results.errors import require_fraction
from abline.results.hypothesis_test import Test
from abline.saved.absent import MOST_NUMBERS, LeftOut, NeedsRows
from abline.saved.codec import (
    ARRAY,
    INTEGERS,
    NUMBER,
    NUMBER_OR_ARRAY,
    TEXT,
    TEXTS,
    TRUTH,
    TRUTHS,
    Codec,
    Field,
    by_kind,
    converted,
    list_of,
    map_of,
    optional,
    record,
    require,
    whole,
)

LEVELS = (0.9, 0.95, 0.99)  # of the intervals that are kept where they come from the rows
DEGREES = Codec(  # whole ones print without a decimal point
    lambda df: (
        df.tolist() if isinstance(df, np.ndarray) and df.dtype.kind == "i" else NUMBER_OR_ARRAY.write(df)
    ),
    lambda df: (INTEGERS if isinstance(df, list) and set(map(type, df)) == {int} else NUMBER_OR_ARRAY).read(
        df
    ),
)
SPAN = converted(list_of(whole()), lambda span: (span.start, span.stop), lambda ends: slice(*ends))
BASIS = record(
    Basis,
    root=ARRAY,
    origin=ARRAY,
    centred_root=("whitener", ARRAY),
    aliases=list_of(record(Alias, column=whole(), parents=list_of(whole()), direction=ARRAY, slack=NUMBER)),
)


def _condensed(freedom: Freedom) -> Freedom | None:
    """For the model's own contrasts alone, and with no real cluster, which may be one row.

    The fewest made-up clusters that have the same sums of squares and products stand in.
    """
    entry = np.eye(len(freedom.expected)) if freedom.entry is None else freedom.entry
    rank, clusters = len(entry), sum(len(part.own) for part in freedom.shares)
    padding = -len(freedom.coupling) % rank  # so that the links are square blocks again
    width = rank * (len(freedom.coupling) + padding + 2 * rank)
    if min(clusters, width) * width > MOST_NUMBERS:
        return None

    def entered(name: str, stack: np.ndarray, axes: np.ndarray | None) -> np.ndarray:
        inward = entry.T[None] if axes is None else axes @ entry.T
        if name != "links":
            return inward.mT @ stack @ inward
        links = stack @ inward[:, None]
        links = links if axes is None else axes.mT[:, None] @ links
        return np.pad(links.reshape(len(stack), -1, rank), ((0, 0), (0, padding), (0, 0)))

    def root(name: str) -> np.ndarray:
        flat, step = np.zeros((0, 0)), max(MOST_NUMBERS // width, 1)
        for part in freedom.shares:
            for first in range(0, len(getattr(part, name)), step):
                some = slice(first, first + step)
                stack = entered(
                    name, getattr(part, name)[some], None if part.axes is None else part.axes[some]
                )
                rows = stack.reshape(len(stack), -1)
                flat = np.asarray(np.linalg.qr(np.vstack([flat, rows]) if len(flat) else rows, mode="r"))
        _, sizes, directions = np.linalg.svd(flat, full_matrices=False)
        return (sizes[:, None] * directions)[sizes >= 1e-12 * sizes[0]]

    own, excess = (root(name).reshape(-1, rank, rank) for name in ("own", "excess"))
    links = root("links")
    shares = Shares(None, own, links.reshape(len(links), -1, rank, rank), excess)
    coupling = np.pad(freedom.coupling, (0, padding))
    return Freedom([shares], coupling, entry @ freedom.expected @ entry.T, freedom.clusters)


_CR2 = record(
    lambda moments, **rest: Freedom([moments], **rest),
    clusters=whole(),
    expected=ARRAY,
    coupling=ARRAY,
    moments=(
        lambda freedom: freedom.shares[0],
        record(lambda **parts: Shares(None, **parts), own=ARRAY, links=ARRAY, excess=ARRAY),
    ),
)


def _write_cr2(freedom: Freedom) -> Any:
    condensed = _condensed(freedom)
    return "left out" if condensed is None else _CR2.write(condensed)


def _read_cr2(found: Any) -> Any:
    if found == "withheld":
        return LeftOut(
            "new tests and intervals, as CR2's moments would give away a cluster of one or two rows"
        )
    purpose = "the clustered degrees of freedom of a new contrast in so wide a model"
    return LeftOut(purpose) if found == "left out" else _CR2.read(found)


@dataclass(frozen=True, eq=False, kw_only=True)
class TabulatedEstimates(Estimates):
    """Their p-values and intervals came from the rows, and are kept at the usual levels."""

    tables: dict[str, dict[str, np.ndarray]]
    notes: tuple[str, ...]

    @property
    def covariance_notes(self) -> list[str]:
        return list(self.notes)

    def tidy(self, level: float = 0.95) -> dict[str, np.ndarray]:
        require_fraction("level", level)
        if str(level) not in self.tables:
            raise NeedsRows.for_(f"intervals at a level other than {', '.join(self.tables)}")
        return super().tidy(level) | {name: values.copy() for name, values in self.tables[str(level)].items()}


class TabulatedRanks(TabulatedEstimates):
    def test(
        self, method: str, contrasts: np.ndarray, targets: np.ndarray | float = 0.0, given: int = 0
    ) -> Test:
        if not self.covariance:
            raise NeedsRows.for_("a test by rank scores")
        return super().test(method, contrasts, targets, given)


def estimates_of(fit: Record) -> Estimates:
    """With Anderson and Rubin's tests and intervals, if `tidy` gives those."""
    own = fit.estimates
    if not any(remark.code == "weak_instruments" for remark in fit.covariance_remarks()):
        return own
    found = {str(level): fit.coefficient_table(level) for level in LEVELS}
    tables = {level: {name: tidy[name] for name in tidy.columns[3:]} for level, tidy in found.items()}
    given: dict[str, Any] = {part.name: getattr(own, part.name) for part in fields(Estimates)}
    return TabulatedEstimates(**given, tables=tables, notes=tuple(own.covariance_notes))


def _tables(estimates: Estimates) -> dict[str, dict[str, np.ndarray]]:
    if isinstance(estimates, TabulatedEstimates):
        return estimates.tables
    names = ("statistic", "p_value", "conf_low", "conf_high")
    found = {str(level): estimates.tidy(level) for level in LEVELS}
    return {level: {name: tidy[name] for name in names} for level, tidy in found.items()}


def _estimates(kind: type[Estimates], **more: Field) -> Codec:
    def make(std_errors: np.ndarray, **given: Any) -> Estimates:
        estimates = kind(**given)
        require(len(estimates.names) == len(estimates.values), "each coefficient must have a name")
        agree = np.allclose(estimates.se, std_errors, rtol=1e-6, atol=0, equal_nan=True)
        require(agree, "the covariance does not give the standard errors")
        return estimates

    common: dict[str, Field] = {
        "names": TEXTS,
        "values": ARRAY,
        "std_errors": (lambda estimates: estimates.se, ARRAY),
        "df": DEGREES,
        "covariance": TEXT,
        "centred": ARRAY,
        "basis": BASIS,
        "meat_root": ("mixing", NUMBER_OR_ARRAY),
        "unknown_directions": ("blind", optional(ARRAY)),
        "unknown_variances": ("unknown", optional(TRUTHS)),
        "limits": optional(ARRAY),
        "columns": ("owners", optional(INTEGERS)),
        "wishart": optional(TRUTH, False),
        "cr2": ("freedom", optional(Codec(_write_cr2, _read_cr2))),
    }
    return record(make, **common | more)


_TABULATED: dict[str, Field] = {
    "tables": (_tables, map_of(map_of(ARRAY))),
    "notes": (lambda estimates: estimates.covariance_notes, TEXTS),
}
_RESAMPLED = _estimates(
    lambda meat_root, **given: TabulatedEstimates(mixing=meat_root, **given),  # type: ignore[arg-type]
    meat_root=(lambda estimates: estimates.evidence.root, ARRAY),
    **_TABULATED,
)
ESTIMATES = by_kind(
    {
        "wald": (Estimates, _estimates(Estimates)),
        "satterthwaite": (SatterthwaiteEstimates, _estimates(SatterthwaiteEstimates, derivatives=ARRAY)),
        "corrected_satterthwaite": (
            GlmmEstimates,
            _estimates(GlmmEstimates, derivatives=ARRAY, shortfall=ARRAY),
        ),
        "shrunken": (ShrunkenEstimates, _estimates(ShrunkenEstimates)),
        "system": (
            SystemEstimates,
            _estimates(SystemEstimates, equations=("columns", list_of(SPAN)), df_system=NUMBER),
        ),
        "rubin": (
            PooledEstimates,
            _estimates(
                PooledEstimates, each=ARRAY, within_root=("within", ARRAY), complete_df=ARRAY, fmi=ARRAY
            ),
        ),
        "rank_scores": (RankEstimates, _estimates(TabulatedRanks, **_TABULATED)),
        "anderson_rubin": (TabulatedEstimates, _estimates(TabulatedEstimates, **_TABULATED)),
        "resampled": (ResampledEstimates, _RESAMPLED),
    }
)
