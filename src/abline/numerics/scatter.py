"""Random numbers that belong to rows, so that they do not depend on how the rows are chunked."""

import numpy as np


def scatter(positions: range | np.ndarray, seed: int = 0) -> np.ndarray:
    """A uniform number strictly between 0 and 1 for each position (SplitMix64)."""
    if isinstance(positions, range):
        positions = np.arange(positions.start, positions.stop, positions.step)
    state = np.asarray(positions).astype(np.uint64) + np.uint64((1 + (seed << 40)) % 2**64)
    state *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (((state ^ (state >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52
