"""Giving values a mean of 0 and a variance of 1, whatever their units."""

import numpy as np


def standardised(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Values that differ only by rounding give zeros."""
    if not (span := np.ptp(values)) > 1e-14 * np.abs(values).max():
        return np.zeros(values.shape)
    centred = (values - values[0]) / span  # so that its squares neither overflow nor vanish
    centred -= np.average(centred, weights=weights)
    return centred / (np.sqrt(np.average(centred**2, weights=weights)) or 1.0)


def ranks(values: np.ndarray) -> np.ndarray:
    """With ties averaged."""
    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(ties) - ties / 2)[place]
