"""How a tree describes itself."""

import math

import numpy as np

from abline.models.tree.fit import TreeFit
from abline.results.document import Block, Text
from abline.results.wording import count, listing, number

MOST_PRINTED = 100  # leaves


def blocks(fit: TreeFit) -> list[Block]:
    rules, found = fit.predictor.rules.top(MOST_PRINTED), fit.statistics()
    shown = (
        "the commonest class and its share" if fit.classes else f"the mean of {fit.sample.design.response}"
    )
    legend = f"Each line has {shown}. A star marks a leaf."
    if found["leaves"] > MOST_PRINTED:
        legend += " Only the top of the tree is shown: leaves(), or the CSV format, has every rule."

    def line(node: int) -> str:
        return describe(fit, rules.origin[node]) + (" *" if fit.nodes.left[rules.origin[node]] < 0 else "")

    return [Text(rules.outline(line), "code"), Text(legend, "aside"), Text("\n".join(_quality(fit)))]


def plain_words(fit: TreeFit) -> list[str]:
    used = [row for row in fit.importance().to_dict() if row["splits"]]
    if not used:
        return ["The tree has no split, so it gives every row the same prediction."]
    shares = listing(f"{row['variable']} ({row['share']:.0%})" for row in used)
    return [
        f"The tree sorts the rows into {fit.statistics()['leaves']:,} groups. What its splits gain comes "
        f"from {shares}. A variable that another can stand in for may get no credit."
    ]


def describe(fit: TreeFit, node: int) -> str:
    value, rows = fit.nodes.value[node], count(int(fit.nodes.rows[node]), "row")
    if fit.classes:
        return f"{fit.classes[value.argmax()]}, {value.max():.0%} of {rows}"
    # Enough digits to tell the nodes apart, whatever the offset.
    size, spread = np.abs(fit.nodes.value).max(), np.ptp(fit.nodes.value)
    digits = max(4, min(3 + int(math.log10(size / spread)), 15)) if spread else 4
    return f"{number(value[0], digits)} in {rows}"


def _quality(fit: TreeFit) -> list[str]:
    found = fit.statistics()
    size = f"{count(found['leaves'], 'leaf', 'leaves')}, at complexity {number(fit.complexity, 3)}"
    if fit.classes:
        quality = f"Misclassified: {found['misclassified']:.1%} ({found['baseline']:.1%} without a split)"
        held_out = f"{found['cv_misclassified']:.1%}"
    else:
        quality, held_out = f"R-squared: {number(found['r2'], 3)}", number(found["cv_r2"], 3)
    if not fit.path:
        return [size, f"{quality}, in the rows that grew it"]
    folds = min(fit.model.folds, found["nobs"])
    return [f"{size}, chosen by {folds}-fold cross-validation", f"{quality},  cross-validated: {held_out}"]
