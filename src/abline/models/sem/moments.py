"""What the likelihood needs from the data, in standard units: moments, or patterns of missing values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from abline.data.columns import Column, Labels
from abline.data.convert import to_floats
from abline.data.source import Source
from abline.dependence.gaussian_ml import Patterns, gaussian_ml
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import quoted
from abline.models.sem.structure import Structure
from abline.numerics.accumulator import Accumulator
from abline.results.errors import AblineError
from abline.results.wording import count, listing

SINGULAR = 1e-11
Levels = Mapping[str, Sequence[str]]  # of the predictors that are two-level factors


@dataclass(frozen=True, eq=False)
class Moments:
    """`patterns` hold (x − `centre`) / `scale`, and `correlation` is their maximum-likelihood covariance.

    Attributes:
        predictors_loglik: The greatest log-likelihood of the predictors alone.
        baseline_loglik: That of the model in which every other variable is independent of all.
    """

    patterns: Patterns
    centre: np.ndarray
    scale: np.ndarray
    correlation: np.ndarray
    predictors_loglik: float = 0.0
    baseline_loglik: float = 0.0

    @classmethod
    def of_complete(cls, rows: int, mean: np.ndarray, cov: np.ndarray) -> Moments:
        scale, width = np.sqrt(cov.diagonal()), len(cov)
        correlation = cov / np.outer(scale, scale)
        reduced = math.sqrt(rows) * np.vstack([np.zeros(width), np.linalg.cholesky(correlation).T])
        weights, every = math.sqrt(rows) * np.eye(width + 1)[0], np.ones((1, width), bool)
        return cls(
            Patterns(every, np.array([rows]), reduced, weights, np.zeros(width + 1, int)),
            mean,
            scale,
            correlation,
        )

    @property
    def size(self) -> int:
        return self.patterns.size

    @property
    def cov(self) -> np.ndarray:
        return self.correlation * np.outer(self.scale, self.scale)

    def in_raw_units(self, loglik: float) -> float:
        return float(loglik - (self.patterns.counts @ self.patterns.observed) @ np.log(self.scale))

    def saturated_loglik(self) -> float:
        return self.in_raw_units(self.patterns.expectation(0 * self.scale, self.correlation).loglik)


def specification_of(structure: Structure, source: Source, missing: str) -> Specification:
    """The usable rows: complete ones or, for maximum likelihood, those with the given predictors."""
    source.require(structure.observed)
    if clashes := [name for name in structure.latent if name in source.names]:
        raise AblineError(
            f"{listing(clashes)} is both a latent variable and a column. Rename the latent variable."
        )
    head = source.head(structure.observed).columns
    factors = [name for name in structure.observed if isinstance(head[name], Labels)]
    if ordinal := [name for name in factors if name not in structure.predictors]:
        raise AblineError(
            f"{listing(ordinal)} holds labels, but indicators and outcomes must be numbers. Ordinal models "
            "are not supported; convert it to scores if treating it as continuous is reasonable."
        )
    needed = structure.observed if missing == "listwise" else dict.fromkeys([*structure.given, *factors])
    formula = parse_formula(f"~ {' + '.join(map(quoted, needed)) or 1}")
    contrasts = dict.fromkeys(map(quoted, factors), "treatment")
    return Specification(formula, contrasts=contrasts or None, response="optional")


def levels_of(structure: Structure, sample: Sample) -> Levels:
    factors = sample.design.layout.factors
    levels = {name: factors[quoted(name)].levels for name in structure.observed if quoted(name) in factors}
    if wide := [name for name in levels if len(levels[name]) > 2]:
        raise AblineError(
            f"{listing(wide)} has more than two levels. Add a 0/1 column for each level but one."
        )
    return levels


def matrix_of(source: Source, names: Sequence[str], levels: Levels) -> np.ndarray:
    """Every row of the table, with NaN for missing."""

    def numbers(name: str, column: Column) -> np.ndarray:
        if name not in levels:
            return to_floats(column, name)
        codes = column.as_labels().recoded(levels[name]).codes
        if (odd := (codes < 0) & ~column.missing).any():
            raise AblineError(
                f"{name} is {column.show(int(odd.argmax()))!r}, not {listing(levels[name], last='or')}."
            )
        return np.where(codes < 0, np.nan, codes)

    source.require_room(4 * len(names), "A structural equation model's rows")
    return np.column_stack([numbers(name, column) for name, column in source.collect(names).items()])


def positions_of(sample: Sample) -> np.ndarray:
    return np.concatenate(list(sample.map(lambda batch: batch.positions)))


def moments_of(sample: Sample, structure: Structure, levels: Levels, missing: str) -> Moments:
    names = structure.observed
    blocks = [[structure.places[name] for name in structure.predictors]]
    blocks += [[place] for place, name in enumerate(names) if name not in structure.predictors]
    if missing == "listwise":
        moments = _of_complete_rows(sample, names)
        logliks = [_greatest_loglik(moments, block) for block in blocks]
    else:
        values = matrix_of(sample.source, names, levels)[positions_of(sample)]
        moments = _of_incomplete_rows(values, names)
        logliks = [gaussian_ml(values[:, b], [names[k] for k in b]).loglik if b else 0.0 for b in blocks]
    return replace(moments, predictors_loglik=logliks[0], baseline_loglik=sum(logliks))


def _greatest_loglik(moments: Moments, block: list[int]) -> float:
    log_det = np.linalg.slogdet(moments.correlation[np.ix_(block, block)]).logabsdet
    log_det += 2 * np.log(moments.scale[block]).sum()
    return float(-moments.size * (len(block) * (1 + math.log(2 * math.pi)) + log_det) / 2)


def _of_complete_rows(sample: Sample, names: Sequence[str]) -> Moments:
    sums = sample.gather(lambda batch: Accumulator.of(batch.x), Accumulator.merge)
    with np.errstate(all="ignore"):
        shift = sums.products[0, 1:] / sums.rows
        cov = sums.products[1:, 1:] / sums.rows - np.outer(shift, shift)
    _require_full_rank(cov, sums.mean[1:], names, sums.rows)
    return Moments.of_complete(sums.rows, sums.mean[1:], cov)


def _of_incomplete_rows(values: np.ndarray, names: Sequence[str]) -> Moments:
    found = gaussian_ml(values, names)
    if found.warnings:
        raise AblineError(f"{' '.join(found.warnings)} Leave one of those out of the model.")
    scale = np.sqrt(found.cov.diagonal())
    return Moments(
        Patterns.of((values - found.mean) / scale), found.mean, scale, found.cov / np.outer(scale, scale)
    )


def _require_full_rank(cov: np.ndarray, mean: np.ndarray, names: Sequence[str], rows: int) -> None:
    labels = np.array(names, dtype=object)
    if rows <= len(names):
        raise AblineError(
            f"The model has {count(len(names), 'observed variable')}, and needs more rows than that, not "
            f"{rows}."
        )
    if not (sound := np.isfinite(cov.diagonal())).all():
        raise AblineError(
            f"The variance of {listing(labels[~sound])} overflows. Divide it by a power of ten."
        )
    scale = np.sqrt(np.abs(cov.diagonal()))
    if (flat := scale <= 1e-15 * np.abs(mean)).any():
        raise AblineError(
            f"{listing(labels[flat])} is constant in the usable rows. Leave it out of the model."
        )
    values, vectors = np.linalg.eigh(cov / np.outer(scale, scale))
    if (tied := np.linalg.norm(vectors[:, values < SINGULAR], axis=1) > 1e-4).any():
        raise AblineError(
            f"{listing(labels[tied])} are linearly dependent. Leave one of them out of the model."
        )
