"""Matrices made of other matrices' columns, with factors of many levels kept sparse."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from abline.numerics.matrix import Indicators, Matrix


def chosen(matrix: Matrix, columns: Sequence[int]) -> Matrix:
    """Some columns, which must be in increasing order."""
    if len(columns) == matrix.width:
        return matrix
    place = {column: new for new, column in enumerate(columns)}
    dense = [(place[at], c) for at, c in zip(matrix.dense_at, matrix.dense, strict=True) if at in place]
    sparse = []
    for part in matrix.sparse:
        if own := [k for k in range(part.width) if part.start + k in place]:
            lookup = np.full(part.width + 1, len(own))
            lookup[own] = np.arange(len(own))
            index = part.index if len(own) == part.width else lookup[part.index]
            sparse.append(Indicators(place[part.start + own[0]], len(own), index, part.values))
    return Matrix(
        matrix.rows,
        [column for _, column in dense],
        [at for at, _ in dense],
        [matrix.monomials[column] for column in columns],
        sparse,
        matrix.intercept and 0 in place,
    )


def abreast(left: Matrix, right: Matrix) -> Matrix:
    """One matrix with the columns of both."""
    if not left.width:
        return right
    return Matrix(
        left.rows,
        [*left.dense, *right.dense],
        [*left.dense_at, *(at + left.width for at in right.dense_at)],
        [*left.monomials, *right.monomials],
        [*left.sparse, *(replace(part, start=part.start + left.width) for part in right.sparse)],
        left.intercept,
    )


def replaced(matrix: Matrix, columns: Mapping[int, np.ndarray]) -> Matrix:
    """With other values in some columns. A factor that loses one becomes dense."""
    dense, sparse = dict(zip(matrix.dense_at, matrix.dense, strict=True)), []
    for part in matrix.sparse:
        own = range(part.start, part.start + part.width)
        if columns.keys().isdisjoint(own):
            sparse.append(part)
        else:
            dense |= zip(own, chosen(matrix, own).to_array().T, strict=True)
    places = sorted(dense := dense | dict(columns))
    return replace(matrix, dense=[dense[at] for at in places], dense_at=places, sparse=sparse)
