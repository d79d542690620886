"""Stack: the model matrices of several linear predictors, each with its own coefficients."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from abline.numerics.double_double import Extended
from abline.numerics.matrix import Matrix


@dataclass(frozen=True)
class Stack:
    """η_k = X_k β[spans[k]] for k = 1, ..., m. Predictors that share a matrix hold the same object."""

    matrices: Sequence[Matrix]

    @property
    def rows(self) -> int:
        return self.matrices[0].rows

    @property
    def width(self) -> int:
        return sum(matrix.width for matrix in self.matrices)

    @property
    def spans(self) -> list[slice]:
        ends = accumulate((matrix.width for matrix in self.matrices), initial=0)
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def runs(self) -> list[range]:
        """The runs of neighbouring predictors that share a matrix."""
        starts = [k for k, own in enumerate(self.matrices) if not k or own is not self.matrices[k - 1]]
        return [range(start, stop) for start, stop in pairwise([*starts, len(self.matrices)])]

    def __getitem__(self, rows: slice | np.ndarray) -> Stack:
        taken = [(run, self.matrices[run.start][rows]) for run in self.runs()]
        return Stack([matrix for run, matrix in taken for _ in run])

    def blocks(self, cells_a_predictor: int) -> Iterator[slice]:
        """Runs of rows that stay in cache."""
        return self.matrices[0].blocks(cells_a_predictor * len(self.matrices))

    def times(self, right: Extended, origin: np.ndarray | None = None) -> np.ndarray:
        """Each (X_k − origin) @ right: (m, rows) for a vector, and (m, rows, columns) for a matrix."""
        return np.array(
            [
                matrix.times(right[span], None if origin is None else origin[span])
                for matrix, span in zip(self.matrices, self.spans, strict=True)
            ]
        )

    def transpose_times(self, vectors: np.ndarray) -> np.ndarray:
        """Σ_k X_k' vectors[k], each in the place of its own coefficients. `vectors` is (m, rows)."""
        return np.concatenate([x.transpose_times(own) for x, own in zip(self.matrices, vectors, strict=True)])
