"""The BFGS update."""

import numpy as np


def updated_inverse(inverse: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray | None:
    """The inverse Hessian after `step` gave this `change` of gradient. None if it shows no convexity."""
    if not (bend := step @ change) > 0:
        return None
    pulled = inverse @ change
    crossed = np.outer(pulled, step)
    return inverse + ((1 + change @ pulled / bend) * np.outer(step, step) - crossed - crossed.T) / bend
