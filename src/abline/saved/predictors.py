"""The schema of predictions: for each kind, what it needs beside the design and the estimates."""

from __future__ import annotations

from typing import Any

import numpy as np

from abline.likelihood.categories import Cumulative, Multinomial
from abline.likelihood.cone import Directions
from abline.likelihood.families import FAMILIES, NegativeBinomial
from abline.likelihood.kernels import KERNELS
from abline.likelihood.limited import Censored, Hurdle, ZeroInflated
from abline.likelihood.links import LINKS
from abline.likelihood.separation import Separation
from abline.models.categories.fit import CategoryPredictor
from abline.models.gam.fit import GamPredictor
from abline.models.gam.terms import MOST_KNOTS, Smooth, SmoothTerm, Splines
from abline.models.glm.predictor import GlmPredictor
from abline.models.glmm.predictor import GlmmPredictor
from abline.models.gls.fit import GlsPredictor
from abline.models.gls.variances import Power, Strata
from abline.models.limited.predictor import LimitedPredictor
from abline.models.mixed.predictor import MixedPredictor
from abline.models.nls.curve import Curve
from abline.models.nls.fit import CurvePredictor
from abline.models.nls.mixed_predictor import GroupCurvePredictor
from abline.models.predictor import Predictor
from abline.models.tree.predictor import TreePredictor
from abline.models.tree.rules import Rules
from abline.numerics.cart import Nodes
from abline.numerics.regression_spline import RegressionSpline
from abline.saved.codec import (
    ARRAY,
    INTEGERS,
    NUMBER,
    TEXT,
    TEXTS,
    TRUTH,
    Codec,
    Field,
    by_kind,
    converted,
    list_of,
    map_of,
    one_of,
    optional,
    record,
    require,
    whole,
)
from abline.saved.design import EXPRESSION
from abline.saved.groups import CURVE_EFFECTS, GROUPS, MIXED_FORMULA, RANDOM_EFFECTS

LINK = Codec(lambda link: link.name, one_of(LINKS).read)
KERNEL = Codec(lambda kernel: kernel.name, one_of(KERNELS).read)
FAMILY = by_kind(
    {name: (kind, record(kind, link=LINK)) for name, kind in FAMILIES.items()}
    | {"negative_binomial": (NegativeBinomial, record(NegativeBinomial, link=LINK, theta=NUMBER))}
)
DIRECTIONS = record(Directions, columns=ARRAY, origin=ARRAY)
SEPARATION = record(
    Separation, directions=DIRECTIONS, rows=whole(), axes=DIRECTIONS, shifts=ARRAY, rays=optional(ARRAY)
)
OUTCOMES = whole(2, 10_000)
CATEGORIES = by_kind(
    {
        "multinomial": (Multinomial, record(Multinomial, outcomes=OUTCOMES)),
        "cumulative": (Cumulative, record(Cumulative, outcomes=OUTCOMES, link=LINK)),
    }
)
LIMITED = by_kind(
    {
        "hurdle": (Hurdle, record(Hurdle, family=("kernel", KERNEL))),
        "zero_inflated": (ZeroInflated, record(ZeroInflated, family=("kernel", KERNEL))),
        "censored": (Censored, record(Censored, left=NUMBER, right=NUMBER, unit=NUMBER)),
    }
)
VARIANCE = by_kind(
    {
        "strata": (Strata, record(Strata, groups=GROUPS, ratios=ARRAY, reference=whole())),
        "power": (Power, record(Power, power=NUMBER, unit=NUMBER, spread=NUMBER)),
    }
)
CURVE = record(Curve, expression=EXPRESSION, parameters=("names", TEXTS))


def _spline(knots: np.ndarray, values: np.ndarray, roughness: np.ndarray, line: Any) -> RegressionSpline:
    from scipy.interpolate import CubicSpline

    require(len(knots) <= MOST_KNOTS, "a smooth has too many knots")
    pieces = CubicSpline((knots - knots[0]) / (knots[-1] - knots[0]), values, bc_type="natural")
    return RegressionSpline(knots, pieces, roughness, line)


SMOOTH = record(
    Smooth,
    term=record(SmoothTerm, call=EXPRESSION, variable=EXPRESSION, fixed=TRUTH, by=optional(EXPRESSION)),
    level=optional(TEXT),
    spline=record(
        _spline,
        knots=ARRAY,
        values=(lambda spline: spline.pieces(spline.pieces.x), ARRAY),
        roughness=ARRAY,
        line=list_of(NUMBER),
    ),
)


def _tree(cut: np.ndarray, sides: dict[str, np.ndarray], left: np.ndarray, **given: Any) -> Rules:
    size = len(left)
    require(((left < 0) | (left > np.arange(size))).all(), "a node must come before its children")
    by_node, unknown = np.full(size, None), np.full(size, np.nan)
    for node, own in sides.items():
        by_node[int(node)] = own
    nodes = Nodes(left=left, below=cut, above=cut, sides=by_node, merit=unknown, risk=unknown, **given)
    return Rules(nodes, [None] * size, np.arange(size))


# Only the cut is kept: the values on either side of it are those of two rows.
TREE = converted(
    record(
        _tree,
        left=INTEGERS,
        variable=("feature", INTEGERS),
        cut=ARRAY,
        sides=(
            lambda nodes: {str(k): own for k, own in enumerate(nodes.sides) if own is not None},
            map_of(INTEGERS),
        ),
        rows=ARRAY,
        weight=ARRAY,
        value=ARRAY,
    ),
    lambda rules: rules.nodes,
    lambda rules: rules,
)


def _predictor(kind: type[Predictor], **own: Field) -> tuple[type, Codec]:
    return kind, record(
        kind, estimand=TEXT, link=LINK, dispersion=NUMBER, outcomes=optional(TEXTS, ()), **own
    )


_GLM: dict[str, Field] = {"family": FAMILY, "separation": optional(SEPARATION)}
_MIXED: dict[str, Field] = {
    "formula": ("parts", MIXED_FORMULA),
    "random_effects": ("effects", RANDOM_EFFECTS),
}
_SMOOTHS = converted(list_of(SMOOTH), lambda splines: splines.smooths, Splines)

PREDICTOR = by_kind(
    {
        "linear": _predictor(Predictor),
        "generalised": _predictor(GlmPredictor, **_GLM),
        "additive": _predictor(GamPredictor, **_GLM, smooths=("splines", _SMOOTHS)),
        "categorical": _predictor(CategoryPredictor, distribution=("loss", CATEGORIES)),
        "limited": _predictor(LimitedPredictor, distribution=("loss", LIMITED)),
        "generalised_least_squares": _predictor(GlsPredictor, variance=("variances", optional(VARIANCE))),
        "mixed": _predictor(MixedPredictor, **_MIXED),
        "generalised_mixed": _predictor(GlmmPredictor, **_GLM, **_MIXED, root_errors=list_of(ARRAY)),
        "curve": _predictor(CurvePredictor, curve=CURVE),
        "mixed_curve": _predictor(
            GroupCurvePredictor, curve=CURVE, random_effects=("effects", CURVE_EFFECTS)
        ),
        "tree": _predictor(TreePredictor, nodes=("rules", TREE)),
    }
)
