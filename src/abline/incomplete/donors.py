"""Choosing the observed row whose value fills a gap."""

import numpy as np

TIED = 1e-11  # predictions so close, in standard deviations, differ by rounding alone


def nearest_donors(
    pool: np.ndarray, wanted: np.ndarray, donors: int, random: np.random.Generator
) -> np.ndarray:
    """For each wanted score, the place in `pool` of one of the `donors` nearest scores, found by sorting.

    Donors have Bayesian-bootstrap weights. Without them every imputation would trust the same few donors
    equally, and intervals would be too short. Equal scores, as from factors, all share a chance.
    """
    order, donors = np.argsort(pool), min(donors, len(pool))
    scores, asking = pool[order], np.argsort(wanted)
    wanted = wanted[asking]  # searching in order stays in the cache
    # The nearest scores are a run, which moves on by one wherever a score passes the midpoint of its ends.
    first = np.searchsorted(scores[:-donors] + scores[donors:], 2 * wanted)
    mass = np.append(0.0, random.standard_exponential(len(pool)).cumsum())
    chosen = _between(first, first + donors, mass, random)
    distinct = np.diff(scores) > TIED
    if not distinct.all():
        edges, cell = np.flatnonzero(np.r_[True, distinct, True]), np.r_[0, np.cumsum(distinct)][chosen]
        chosen = _between(edges[cell], edges[cell + 1], mass, random)
    out = np.empty(len(wanted), dtype=np.intp)
    out[asking] = order[chosen]
    return out


def _between(
    starts: np.ndarray, stops: np.ndarray, mass: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A place in each range, in proportion to the weights whose running total is `mass`."""
    points = mass[starts] + random.random(len(starts)) * (mass[stops] - mass[starts])
    return np.clip(np.searchsorted(mass, points, "right") - 1, starts, stops - 1)


def draw_levels(scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A level for each row, with probabilities in proportion to the exponentials of its scores."""
    mass = np.exp(scores - scores.max(axis=1, keepdims=True)).cumsum(axis=1)
    return np.argmax(mass > random.random((len(mass), 1)) * mass[:, -1:], axis=1)
