"""One wild row can make any transformation or spline look good, so advice must stand without such rows."""

import numpy as np

from abline.transform.advise.evidence import ALONE, directions
from abline.transform.advise.search import Candidate, Search
from abline.transform.advise.shapes import Shape

LEVEL = 0.01
MOST_ROWS, ROWS_AN_OUTLIER, MOST_ROUNDS = 10, 20, 3
MOST_A_SCALE = 2  # on a wrong scale, the whole of a long tail looks outlying


def without_outliers(search: Search, found: list[Candidate]) -> tuple[list[int], Search, list[Candidate]]:
    """The places of rows to set aside, and the search repeated without them.

    The best model may have bent to fit a wild row, or have left the scale on which it stands out, so the
    first suspects come from every scale. A row stays aside only if it is an outlier of the formula that is
    found without it.
    """
    scale, outcome = found[0].scale.text, (list[int](), search, found)
    rows = [*_outliers(search, scale, found[0].shape), *_outliers(search, scale, Shape())]
    rows += [row for other in search.scales for row in _outliers(search, other.text, Shape())[:MOST_A_SCALE]]
    suspects = set(list(dict.fromkeys(rows))[: (search.given.residuals.df - 4) // 3])
    for _ in range(MOST_ROUNDS):
        if not suspects:
            return [], search, found
        if suspects == set(outcome[0]):
            break
        others = search.without(np.array(sorted(suspects)))
        outcome = sorted(suspects), others, others.run()
        suspects = set(_outliers(search, outcome[2][0].scale.text, outcome[2][0].shape))
    return outcome


def _outliers(search: Search, scale_text: str, shape: Shape) -> list[int]:
    """Worst first. Each is removed before the next is tested, so that several cannot mask one another."""
    scale = next((scale for scale in search.scales if scale.text == scale_text), None)
    if scale is None:  # it has no slope at a row that was set aside
        return []
    residuals, known = search.candidate(scale, shape).residuals, search.basis(shape)
    most = min(max(len(search.scored) // ROWS_AN_OUTLIER, 1), MOST_ROWS, (residuals.df - 4) // 3)
    worst, rejected = list[int](), 0
    for _ in range(most):
        row, p_value = residuals.worst(np.flatnonzero(residuals.leverage < 1 - ALONE))
        worst.append(row)
        rejected = len(worst) if p_value < LEVEL else rejected
        own = directions(np.eye(1, len(residuals.values), row), known)
        residuals, known = residuals.after(own), np.vstack([known, own])
    return worst[:rejected]
