"""Finding outliers, also when they mask each other.

A trimmed fit gives a clean start (Rousseeuw and Van Driessen, 2006). Rows then come back unless they fail a
Bonferroni test against the fit to the others (Hadi and Simonoff, 1993).
"""

from dataclasses import dataclass

import numpy as np

from abline.diagnose.trial import Trial
from abline.numerics import tails

LEVEL = 0.005
COVERAGE = 0.7
STARTS, SEARCH_ROWS, SEARCH_COLUMNS = 60, 600, 40
MOST_SHARE = 0.3


@dataclass(frozen=True)
class Outliers:
    """Each row's studentized distance from the fit to the clean rows."""

    distance: np.ndarray
    leverage: np.ndarray
    flagged: np.ndarray
    df: int
    total: int

    @property
    def largest(self) -> float:
        return float(self.distance[np.argmax(np.abs(self.distance))])

    @property
    def p_value(self) -> float:
        return min(float(tails.two_sided(self.largest, self.df)) * self.total, 1.0)

    @property
    def clustered(self) -> bool:
        """Whether the flagged rows are remote or at one distance, unlike those at the end of a curve."""
        inside, outside = np.abs(self.distance[~self.flagged]), np.abs(self.distance[self.flagged])
        remote = np.median(self.leverage[self.flagged]) > 1.5 * self.leverage[~self.flagged].max()
        return bool(remote or (1.3 * inside.max() < outside.min() and outside.max() < 2 * outside.min()))

    def beyond_tail(self, drawn: np.ndarray) -> np.ndarray:
        """The flagged rows that even an exponential tail, fitted to the others, would not produce."""
        sizes = np.sort(np.abs(self.distance[drawn]))
        tail = sizes[-max(len(sizes) // 5, int(2.5 * self.flagged[drawn].sum()), 4) :]
        decay = (
            (np.median(tail) - tail[0]) / np.log(2) * (1 + 2 / np.sqrt(len(tail)))
        )  # allowing for its error
        limit = tail[0] + decay * np.log(self.total * len(tail) / len(sizes) / LEVEL)
        return self.flagged & (np.abs(self.distance) > limit)


def find_outliers(trial: Trial) -> Outliers:
    drawn, total = trial.subject.drawn, trial.subject.total
    x, y = trial.x * trial.scale[:, None], trial.y * trial.scale
    x = x / np.maximum(np.linalg.norm(x[drawn], axis=0), 1e-300)
    values, vectors = np.linalg.eigh(x.T @ x)
    if not (spanned := values > 1e-11 * values.max(initial=0)).all():  # added curves can overlap
        x = x @ vectors[:, spanned]
    rows, columns = int(drawn.sum()), x.shape[1]
    clean = drawn
    if rows >= 2 * columns + 4 and columns <= SEARCH_COLUMNS:
        sizes = np.abs(y - x @ _trimmed_fit(x[drawn], y[drawn]))
        clean = drawn & (sizes <= 2.5 * 1.4826 * (1 + 5 / (rows - columns)) * np.median(sizes[drawn]))
    found = _settled(x, y, clean, drawn, total, trial.spent)
    # Many rows apart from an exact fit are a pile of ties, such as zeros, and not a few bad rows.
    share = found.flagged[drawn].mean()
    if share > MOST_SHARE or (np.isinf(found.largest) and share > 0.1):
        found = _settled(x, y, drawn, drawn, total, trial.spent)
    return found


def _settled(
    x: np.ndarray, y: np.ndarray, clean: np.ndarray, drawn: np.ndarray, total: int, spent: int
) -> Outliers:
    for _ in range(12):
        distance, leverage, df = _distances(x, y, clean, spent)
        flagged = np.abs(distance) > tails.critical(1 - LEVEL / total, df)
        following = drawn & ~flagged
        if (following == clean).all() or following.sum() < x.shape[1] + spent + 3:
            break
        clean = following
    return Outliers(distance, leverage, flagged, df, total)


def _distances(
    x: np.ndarray, y: np.ndarray, clean: np.ndarray, spent: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Each row's t statistic against the clean rows other than itself, and its leverage."""
    values, vectors = np.linalg.eigh(x[clean].T @ x[clean])
    # A direction that no clean row informs gets a vast variance, so rows that need it come back.
    known = values > 1e-12 * values.max(initial=0)
    z = x @ (vectors / np.sqrt(np.where(known, values, 1e-30)))
    residual = y - z[:, known] @ (z[clean][:, known].T @ y[clean])
    leverage, rss = np.einsum("ij,ij->i", z, z), float(np.square(residual[clean]).sum())
    df = max(int(clean.sum() - known.sum()) - spent, 2)
    residual[np.abs(residual) <= 1e-11 * np.abs(y).max()] = 0.0
    room = np.where(clean, np.where(leverage < 1 - 1e-8, 1 - leverage, np.inf), 1 + leverage)
    squares = residual**2 / room
    variance = np.where(clean, np.maximum(rss - squares, 0) / (df - 1), rss / df)
    variance[variance <= 1e-24 * np.square(y).max()] = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(squares > 0, np.sign(residual) * np.sqrt(squares / variance), 0.0), leverage, df - 1


def _trimmed_fit(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Nearly the least trimmed squares: concentration steps from many starts at once."""
    random, (rows, columns) = np.random.default_rng(0), x.shape
    if rows > SEARCH_ROWS:
        chosen = random.choice(rows, SEARCH_ROWS, replace=False)
        x, y, rows = x[chosen], y[chosen], SEARCH_ROWS
    covered = max(int(COVERAGE * rows), (rows + columns + 1) // 2)
    central = np.square(x - np.median(x, axis=0)).sum(axis=1)
    members = _smallest(random.random((STARTS, rows)), columns + 1)
    members[:2] = _smallest(np.array([central, np.abs(y - np.median(y))]), (rows + columns + 1) // 2)
    members[2] = True
    ridge = 1e-9 * np.eye(columns) * np.square(x).sum() / max(columns, 1)
    for step in range(8):
        weighted = members[:, None, :] * x.T
        slopes = np.linalg.solve(weighted @ x + ridge, (weighted @ y)[..., None])[..., 0]
        squares = np.square(y - slopes @ x.T)
        members = _smallest(squares, covered)
        order = np.argsort((squares * members).sum(axis=1))
        members = members[order[: STARTS if step < 1 else 5]]
    return slopes[order[0]]


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    return values <= np.partition(values, count - 1, axis=1)[:, count - 1 : count]
