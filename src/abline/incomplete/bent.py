"""The terms of a model that imputation along straight lines would weaken."""

from abline.formula.syntax import Name, Node
from abline.models.fit import Fit
from abline.models.gam.model import GamModel
from abline.models.nls.fit import CurvePredictor


def bent_terms(fit: Fit) -> list[str]:
    """The terms that are curves or interactions."""
    design = fit.sample.design
    if isinstance(fit.predictor, CurvePredictor):
        return [design.formula.right.text]
    terms = {term.label: term for layout in design.layouts.values() for term in layout.terms}
    smooths = [term.call.text for term in fit.model.terms] if isinstance(fit.model, GamModel) else []
    return smooths + [
        label
        for label, term in terms.items()
        if len(design.columns_of(*term.variables)) > 1 or _is_curve(design.variables[term.variables[0]])
    ]


def _is_curve(node: Node) -> bool:
    return not isinstance(node, Name) and not node.text.startswith(("factor(", "C(", "relevel(", "scale("))
