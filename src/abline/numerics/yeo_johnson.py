"""Yeo and Johnson's powers, which take values of either sign."""

import numpy as np


def power_of_log(power: float, logs: np.ndarray) -> np.ndarray:
    """(x^power − 1) / power from log x, accurate as the power nears zero."""
    return np.expm1(power * logs) / power if power else logs


def yeo_johnson(power: float, y: np.ndarray) -> np.ndarray:
    logs, negative = np.log1p(np.abs(y)), y < 0
    return power_of_log(power, logs * ~negative) - power_of_log(2 - power, logs * negative)


def undo_yeo_johnson(power: float, z: np.ndarray) -> np.ndarray:
    """NaN beyond the range of the transformation, which is bounded if the power is outside 0 to 2."""

    def side(power: float, sizes: np.ndarray) -> np.ndarray:
        return np.expm1(np.log1p(power * sizes) / power if power else sizes)

    return side(power, np.maximum(z, 0)) - side(2 - power, np.maximum(-z, 0))
