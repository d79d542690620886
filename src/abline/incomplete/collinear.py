"""Finding the variables of an incomplete table that are exact linear functions of others."""

from collections.abc import Iterator, Sequence

import numpy as np

from abline.incomplete.variables import Variable

EXACT = 1e-8  # the share of variance left unexplained
SPARE_ROWS = 5  # beyond the number of columns; with fewer, an exact fit is no evidence


def derived_variables(variables: Sequence[Variable]) -> dict[Variable, list[Variable]]:
    """Each redundant variable, with those that determine it. Of a dependent set, the one with most gaps."""
    ordered = sorted(variables, key=lambda variable: len(variable.absent))
    derived: dict[Variable, list[Variable]] = {}
    for search in (_in_shared_rows, _in_pairs):
        for variable, parents in search([v for v in ordered if v not in derived]):
            taken = variable in derived or any(variable in others for others in derived.values())
            if not taken and not derived.keys() & set(parents) and _determines(parents, variable):
                derived[variable] = parents
    return derived


def _in_shared_rows(ordered: Sequence[Variable]) -> Iterator[tuple[Variable, list[Variable]]]:
    """Candidates among the most complete variables, as many as still share enough rows."""
    rows, used, width = np.True_, [], 0
    for variable in ordered:
        width += variable.block.shape[1]
        if (rows & ~variable.gaps).sum() < width + SPARE_ROWS:
            break
        rows = rows & ~variable.gaps
        used.append(variable)
    if len(used) < 2:
        return
    matrix = np.hstack([variable.block[rows] for variable in used])
    matrix -= matrix.mean(axis=0)
    owner = np.repeat(np.arange(len(used)), [variable.block.shape[1] for variable in used])
    parents = _sweep(matrix.T @ matrix)
    for place, variable in enumerate(used):
        columns = np.flatnonzero(owner == place).tolist()
        places = {int(owner[k]) for column in columns for k in parents.get(column, ())} - {place}
        if places and all(column in parents for column in columns):
            yield variable, [used[k] for k in sorted(places)]


def _sweep(gram: np.ndarray) -> dict[int, np.ndarray]:
    """For each column that earlier ones determine, which of them. Gauss–Jordan, from left to right."""
    sizes = np.sqrt(np.where(gram.diagonal() > 1e-20, gram.diagonal(), np.inf))
    work, swept, parents = gram / np.outer(sizes, sizes), np.zeros(len(gram), bool), {}
    for k in range(len(work)):
        if work[k, k] < EXACT:
            parents[k] = np.flatnonzero(swept & (np.abs(work[:, k]) > EXACT**0.5))
            continue
        row = work[k, k:] / work[k, k]
        work[:, k:] -= np.outer(work[:, k], row)
        work[k, k:], swept[k] = row, True
    return parents


def _in_pairs(ordered: Sequence[Variable]) -> Iterator[tuple[Variable, list[Variable]]]:
    """Candidates that copy one other variable, which few rows suffice to show."""
    single = [variable for variable in ordered if variable.block.shape[1] == 1]
    if len(single) < 2:
        return
    values = np.hstack([variable.block for variable in single])
    present, values = (~np.isnan(values)).astype(float), np.nan_to_num(values)
    rows, sums = np.maximum(present.T @ present, 1), values.T @ present
    spread = np.square(values).T @ present - sums**2 / rows
    products = values.T @ values - sums * sums.T / rows
    alike = (products**2 > (1 - EXACT) * spread * spread.T) & (rows > SPARE_ROWS)
    for later, earlier in np.argwhere(np.tril(alike, -1)):
        yield single[later], [single[earlier]]


def _determines(parents: Sequence[Variable], variable: Variable) -> bool:
    """Whether the relation holds in every row that has them all, and could not by chance."""
    rows = ~np.any([member.gaps for member in (*parents, variable)], axis=0)
    x, y = np.hstack([parent.block[rows] for parent in parents]), variable.block[rows]
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    # Rare labels agree by chance: each column must vary in more than a row or two.
    varied = (np.abs(y - np.median(y, axis=0)) > 1e-12).sum(axis=0).max() > 2
    residual = y - x @ np.linalg.lstsq(x, y)[0]
    return bool(varied and (np.square(residual).sum(axis=0) < EXACT * np.square(y).sum(axis=0)).all())
