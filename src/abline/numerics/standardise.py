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


def centred_within(values: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    weights = np.ones(len(groups)) if weights is None else weights
    means = np.bincount(groups, values * weights) / np.maximum(np.bincount(groups, weights), 1e-300)
    centred = values - means[groups]
    return np.where(np.abs(centred) > 1e-10 * np.abs(values).max(), centred, 0.0)
