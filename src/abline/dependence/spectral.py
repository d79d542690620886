"""What follows from the eigenvectors of a correlation matrix: partial correlations, repairs and factors."""

import numpy as np

from abline.results.errors import AblineError

ROUNDING = 1e-13  # an eigenvalue that is smaller beside the largest is zero
LEAST_EIGENVALUE = 1e-8  # of a repaired matrix, beside the largest
LEAST_UNIQUE = 1e-6


def negative_eigenvalue(r: np.ndarray) -> float | None:
    """The least eigenvalue, if it is negative beyond rounding."""
    values = np.linalg.eigvalsh(r)
    return float(values[0]) if values[0] < -ROUNDING * values[-1] else None


def partial_correlations(r: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Each pair given all the rest; which variables the others determine, and so have NaN; and the rank."""
    values, vectors = np.linalg.eigh(r)
    kept = values > ROUNDING * values[-1]
    determined = np.linalg.norm(vectors[:, ~kept], axis=1) > 1e-6
    root = vectors[:, kept] / np.sqrt(values[kept])
    partial = unit_diagonal(root)
    partial[~np.eye(len(r), dtype=bool)] *= -1
    partial[determined] = partial[:, determined] = np.nan
    return partial, determined, int(kept.sum())


def nearest_correlation(r: np.ndarray) -> np.ndarray:
    """The correlation matrix nearest in the Frobenius norm (Higham, 2002), made just positive definite.

    It is the positive part of r + diag(shift) for the shift that gives that a unit diagonal. The shift
    minimises a smooth convex function (Malick, 2004), which takes far fewer steps than Higham's projections.
    """
    from scipy.optimize import minimize

    def dual(shift: np.ndarray) -> tuple[float, np.ndarray]:
        values, vectors = np.linalg.eigh(r + np.diag(shift))
        negative = np.minimum(values, 0.0)
        return (shift @ shift - negative @ negative) / 2, shift - np.square(vectors) @ negative

    options = {"ftol": 0.0, "gtol": 1e-11, "maxiter": 500}
    found = minimize(dual, np.zeros(len(r)), jac=True, method="L-BFGS-B", options=options)
    if np.abs(found.jac).max() > 1e-5:
        raise AblineError("The search for the nearest correlation matrix did not converge. Use factor(k).")
    values, vectors = np.linalg.eigh(r + np.diag(found.x))
    return unit_diagonal(vectors * np.sqrt(np.maximum(values, LEAST_EIGENVALUE * values[-1])))


def leading_components(matrix: np.ndarray, count: int) -> np.ndarray:
    """Eigenvectors times the roots of the largest eigenvalues, each with its largest entry positive."""
    values, vectors = np.linalg.eigh(matrix)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(count)])
    return vectors * signs * np.sqrt(np.maximum(values, 0.0))


def factor_loadings(r: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The loadings, and which variables had theirs shrunk to leave a positive unique variance."""
    loadings = leading_components(r, count)
    excess = np.maximum(np.square(loadings).sum(axis=1) / (1 - LEAST_UNIQUE), 1.0)
    return loadings / np.sqrt(excess)[:, None], excess > 1


def unit_diagonal(root: np.ndarray) -> np.ndarray:
    """The correlation matrix of root @ root.T."""
    root = root / np.linalg.norm(root, axis=1, keepdims=True)
    r = np.clip(root @ root.T, -1.0, 1.0)
    np.fill_diagonal(r, 1.0)
    return r
