"""The minimum covariance determinant: a centre and a scatter that outlying rows cannot move.

The search is Rousseeuw and Van Driessen's (1999). The reweighting and the distribution of the distances are
Cerioli's (2010), with Hardin and Rocke's (2005) degrees of freedom.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

STARTS, FINALISTS, SEARCH_ROWS = 500, 10, 1500
MOST_STEPS = 100
KEPT = 0.975  # the share of normal rows that reweighting keeps
SINGULAR = 1e-12  # an eigenvalue that is smaller beside the largest is zero


class ExactFit(Exception):
    """Most rows lie on the hyperplane through `centre` that is perpendicular to `normal`."""

    def __init__(self, centre: np.ndarray, normal: np.ndarray) -> None:
        self.centre, self.normal = centre, normal


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The mean and covariance of some rows. `whitening` W has W W' = covariance⁻¹."""

    centre: np.ndarray
    whitening: np.ndarray
    log_determinant: float

    @classmethod
    def of(cls, rows: np.ndarray) -> "Ellipsoid":
        centre = rows.mean(axis=0)
        deviations = rows - centre
        values, vectors = np.linalg.eigh(deviations.T @ deviations / (len(rows) - 1))
        if values[0] <= SINGULAR * max(values[-1], 1.0):
            raise ExactFit(centre, vectors[:, 0])
        return cls(centre, vectors / np.sqrt(values), float(np.log(values).sum()))

    def squared_distances(self, x: np.ndarray) -> np.ndarray:
        whitened = (x - self.centre) @ self.whitening
        return np.einsum("ij,ij->i", whitened, whitened)


@dataclass(frozen=True, eq=False)
class RobustDistances:
    """Each row's distance from the reweighted estimate, which rests on the rows that are `kept`.

    A p-value is the chance that one row of normal data lies as far out.
    """

    centre: np.ndarray
    distances: np.ndarray
    p_values: np.ndarray
    kept: np.ndarray

    def cutoff(self, p_value: float) -> float:
        """The distance at which a row that was not kept has this p-value."""
        p, w = len(self.centre), int(self.kept.sum())
        share = special.betaincinv((w - p) / 2, p / 2, p_value)
        return math.sqrt((w * w - 1) / w * (1 / share - 1))


def subset_size(n: int, p: int, coverage: float) -> int:
    """From (n + p + 1)/2 rows at a coverage of one half, which resists most, to all n at 1."""
    half = (n + p + 1) // 2
    return int(2 * half - n + 2 * (n - half) * coverage)


def robust_distances(x: np.ndarray, coverage: float, random: np.random.Generator) -> RobustDistances:
    """`x` is rows × columns, each with a bulk of about unit spread. Raises ExactFit."""
    n, p = x.shape
    h = subset_size(n, p, coverage)
    raw = minimum_determinant(x, h, random).squared_distances(x) / _consistency(h / n, p)
    m = _wishart_df(n, p, h)
    kept = raw <= p * m / (m - p + 1) * special.fdtri(p, m - p + 1, KEPT)
    final, w = Ellipsoid.of(x[kept]), int(kept.sum())
    squares = final.squared_distances(x) / _consistency(KEPT, p)
    inside = special.betainc((w - p - 1) / 2, p / 2, 1 - np.minimum(squares * w / (w - 1) ** 2, 1))
    outside = special.fdtrc(p, w - p, squares * w * (w - p) / ((w * w - 1) * p))
    return RobustDistances(final.centre, np.sqrt(squares), np.where(kept, inside, outside), kept)


def minimum_determinant(x: np.ndarray, h: int, random: np.random.Generator) -> Ellipsoid:
    """The h rows whose covariance has the least determinant: exactly for one column, else by a search."""
    n, p = x.shape
    if p == 1:
        return Ellipsoid.of(_tightest_run(np.sort(x[:, 0]), h)[:, None])
    part = x if n <= SEARCH_ROWS else x[random.choice(n, SEARCH_ROWS, replace=False)]
    size = math.ceil(h * len(part) / n)
    # In many columns nearly every random start has an outlier, so one start is about the medians.
    starts = [Ellipsoid(np.median(part, axis=0), np.eye(p), np.inf)]
    starts += [_random_start(part, random) for _ in range(STARTS)]
    found = sorted((_concentrated(part, size, start, 3) for start in starts), key=_size)[:FINALISTS]
    best = min((_concentrated(part, size, start, MOST_STEPS) for start in found), key=_size)
    return best if part is x else _concentrated(x, h, best, MOST_STEPS, tolerance=1e-5)


def _size(ellipsoid: Ellipsoid) -> float:
    return ellipsoid.log_determinant


def _tightest_run(ordered: np.ndarray, h: int) -> np.ndarray:
    """Every run of h values holds the middle one. Sums go outwards from it, so far values cost no digits."""
    middle = len(ordered) // 2
    centred = ordered - ordered[middle]
    powers = np.array([centred, np.square(centred)])
    below = np.cumsum(powers[:, middle::-1], axis=1)[:, ::-1]
    above = np.cumsum(powers[:, middle:], axis=1)
    starts = np.arange(len(ordered) - h + 1)
    sums, squares = below[:, starts] + above[:, starts + h - 1 - middle]
    first = int(np.argmin(squares - np.square(sums) / h))
    return ordered[first : first + h]


def _random_start(x: np.ndarray, random: np.random.Generator) -> Ellipsoid:
    """Of p + 1 rows, or more if those are degenerate."""
    order, size = random.permutation(len(x)), x.shape[1] + 1
    while size < len(x):
        try:
            return Ellipsoid.of(x[order[:size]])
        except ExactFit:
            size += 1 + size // 4
    return Ellipsoid(x[order[0]], np.eye(x.shape[1]), np.inf)


def _concentrated(x: np.ndarray, h: int, start: Ellipsoid, steps: int, tolerance: float = 0.0) -> Ellipsoid:
    """Refit to the h nearest rows, which never raises the determinant."""
    current, before = start, np.inf
    for _ in range(steps):
        current = Ellipsoid.of(x[np.argpartition(current.squared_distances(x), h - 1)[:h]])
        if current.log_determinant >= before - tolerance:
            break
        before = current.log_determinant
    return current


def _consistency(share: float, p: int) -> float:
    """What the covariance of the innermost share of a normal distribution must be multiplied by."""
    return share / special.chdtr(p + 2, special.chdtri(p, 1 - share))


def _wishart_df(n: int, p: int, h: int) -> float:
    """Those of the Wishart matrix that varies as much as the raw estimate (Croux and Haesbroeck, 1999)."""
    share = h / n
    q, c = special.chdtri(p, 1 - share), _consistency(share, p)
    c2, c3 = -special.chdtr(p + 2, q) / 2, -special.chdtr(p + 4, q) / 2
    b1 = -2 * c * c3 / share
    b2 = 0.5 + c / share * (c3 - q / p * (c2 + share / 2))
    v1 = share * b1**2 * ((1 - share) * (c * q / p - 1) ** 2 - 1)
    v1 -= 2 * c3 * c**2 * (3 * (b1 - p * b2) ** 2 + (p + 2) * b2 * (2 * b1 - p * b2))
    asymptotic = 2 * n * (b1 * (b1 - p * b2) * share) ** 2 / v1
    # Hardin and Rocke fitted this correction at a coverage of one half. It must vanish at full coverage.
    correction = max(0.725 - 0.00663 * p - 0.078 * math.log(n), 0.0) * min(2 * (1 - share), 1.0)
    return max(asymptotic * math.exp(correction), p + 1.0)
