"""What leaving out each row would do, from closed forms."""

import numpy as np

from abline.inference.working import Working
from abline.numerics.solution import Basis


def deletion_statistics(
    working: Working, basis: Basis, dispersion: float, df: float
) -> dict[str, np.ndarray]:
    """As R's `hatvalues`, `rstandard`, `rstudent`, `cooks.distance` and `dffits`; NaN at leverage 1."""
    leverage = working.leverage(basis)
    room = np.where(leverage < 1, 1 - leverage, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        standard = working.pearson() / np.sqrt(dispersion * room)
        student = standard / shrinkage(standard, df)
        odds = leverage / room
        return {
            "leverage": leverage,
            "std_residual": standard,
            "student_residual": student,
            "cooks_d": standard**2 * odds / basis.rank,
            "dffits": student * np.sqrt(odds),
        }


def shrinkage(standard: np.ndarray, df: float) -> np.ndarray:
    """σ without each row, over σ. It is zero for a row without which the fit is exact."""
    if np.isinf(df):
        return np.ones_like(standard)
    if df <= 1:
        return np.full_like(standard, np.nan)
    left = df - standard**2
    return np.sqrt(np.where(left < 1e-13 * df, 0.0, left) / (df - 1))


def scaled_changes(working: Working, basis: Basis, dispersion: float, df: float) -> np.ndarray:
    """R's `dfbetas`: rows × coefficients."""
    deletion = deletion_statistics(working, basis, dispersion, df)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = (1 - deletion["leverage"]) * np.sqrt(dispersion) * shrinkage(deletion["std_residual"], df)
        unit_root = basis.root / np.linalg.norm(basis.root, axis=1, keepdims=True)
        return working.whitened_scores(basis) @ unit_root.T / scale[:, None]
