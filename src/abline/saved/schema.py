"""The schema of a whole model, and the SavedFit that is made from it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from abline.formula.design import Census, Design
from abline.formula.specification import Specification
from abline.incomplete.pool import PooledFit
from abline.inference.covariance import CLASSICAL
from abline.models import registry
from abline.models.absorbed.model import AbsorbingModel
from abline.models.categories.fit import CategoryPredictor
from abline.models.estimation import Estimation
from abline.models.fit import Fit
from abline.models.model import Functions, Member
from abline.models.prediction import predictor_of
from abline.models.predictor import Predictor
from abline.models.side_by_side import design_statistics
from abline.models.system.fit import SystemFit
from abline.models.system.member import EquationFit
from abline.results.errors import AblineError
from abline.saved.absent import NoRows, NoSample
from abline.saved.call import OPTION, split_options, whole_call
from abline.saved.codec import (
    NUMBER,
    PLAIN,
    TEXT,
    TEXTS,
    TRUTH,
    as_list,
    as_object,
    list_of,
    map_of,
    optional,
    record,
    require,
    whole,
    word,
)
from abline.saved.design import DESIGN, pruned
from abline.saved.estimates import ESTIMATES, estimates_of
from abline.saved.fit import SavedCategories, SavedCovariance, SavedFit, SavedModel, SavedPool, SavedSystem
from abline.saved.predictors import PREDICTOR
from abline.saved.printed import BLOCK, REMARK, TABLE
from abline.saved.privacy import (
    moments_reveal_rows,
    require_enough_imputed,
    without_small_groups,
    without_small_levels,
)
from abline.saved.smearing import SMEARING, summarised

LACKS = {
    "coefficients": Member.COEFFICIENTS,
    "standard_errors": Member.STANDARD_ERRORS,
    "terms": Member.TERMS,
    "intervals": Member.INTERVALS,
    "prediction_intervals": Member.PREDICTION_INTERVALS,
    "original_scale": Member.ORIGINAL_SCALE,
    "variance_inflation": Member.INFLATION,
}


def _arrays(fit: Fit) -> list[str]:
    fit = whole_call(fit)
    return split_options(fit, {**fit.options(), **fit.covariance.arguments()})[1]


def _formula(fit: Fit) -> object:
    model = whole_call(fit).model
    return model.text if isinstance(model, AbsorbingModel) and model.takes_bar else model.formula


def _statistics(fit: Fit) -> dict[str, Any]:
    try:
        return fit.glance()
    except AblineError:  # the data has changed since the fit, and some need a pass over it
        return fit.statistics()


def _grounds(fit: Fit) -> dict[str, Any]:
    try:
        return design_statistics(fit, True)
    except AblineError:
        return design_statistics(fit, False)


def _saved_model(title: str, options: Any, lacks: dict[str, str], **given: Any) -> SavedModel:
    lacking = {member: lacks[name] for name, member in LACKS.items() if name in lacks}
    return SavedModel(heading=title, arguments=options, lacking=lacking, **given)


CALL = record(
    _saved_model,
    verb=word(*registry.FAMILIES, *registry.DERIVED),
    title=TEXT,
    formula=(_formula, OPTION),
    printed=(lambda fit: fit.formula, TEXT),
    options=(lambda fit: split_options(whole_call(fit), whole_call(fit).options())[0], map_of(OPTION)),
    arrays=(_arrays, TEXTS),
    omitted=list_of(whole()),
    equation=(lambda fit: fit.name if isinstance(fit, EquationFit) else None, optional(TEXT)),
    lacks=(
        lambda fit: {name: fit.model.lacks[own] for name, own in LACKS.items() if own in fit.model.lacks},
        map_of(TEXT),
    ),
)
COVARIANCE = record(
    lambda name, options: SavedCovariance(name, options),
    name=(lambda fit: fit.covariance.name, TEXT),
    options=(lambda fit: split_options(fit, fit.covariance.arguments())[0], map_of(OPTION)),
)
RESULTS = record(
    dict,
    call=(lambda fit: fit, CALL),
    sandwich=(lambda fit: fit if fit.covariance.robust else None, optional(COVARIANCE)),
    rows=(lambda fit: fit.sample.census, record(Census, total=whole(), used=whole())),
    statistics=(_statistics, map_of(PLAIN)),
    grounds=(_grounds, map_of(PLAIN)),
    estimation=record(dict, df_residual=NUMBER, deviance=NUMBER, converged=TRUTH),
    dispersion=NUMBER,
    estimates=(estimates_of, ESTIMATES),
    reported=(lambda fit: fit.reported(), TEXTS),
    tables=(lambda fit: fit.tables(), map_of(TABLE)),
    remarks=list_of(REMARK),
)
SUMMARY, SMEARINGS = list_of(BLOCK), map_of(SMEARING)


def needs_of(fit: Fit) -> Design:
    """The design of whatever any prediction or interval reads."""
    predictor = predictor_of(fit)
    each = [predictor.targeting(False, new_row).needs for new_row in (False, True)]
    return replace(each[0], variables={key: node for own in each for key, node in own.variables.items()})


def write_model(fit: Fit, with_summary: bool = True) -> dict[str, Any]:
    content = RESULTS.write(fit)
    if "cr2" in content["estimates"] and moments_reveal_rows(fit):
        content["estimates"]["cr2"] = "withheld"
    content["summary"] = SUMMARY.write(fit.summary_blocks() if with_summary else ())
    if isinstance(fit, SystemFit):
        return content | {"equations": [write_model(own, False) for own in fit.equations.values()]}
    if isinstance(fit, PooledFit):
        require_enough_imputed(fit)
        return content | {"imputations": [write_model(own, False) for own in fit.fits]}
    predictor = predictor_of(fit)
    design, withheld = without_small_levels(fit, predictor.design)
    content["design"] = DESIGN.write(pruned(design, needs_of(fit).variables))
    if len(withheld):
        content["design"]["absorbed"]["withheld"] = withheld.tolist()
    content["prediction"] = PREDICTOR.write(without_small_groups(fit, predictor))
    targets = {"own": fit}
    if (over_all := predictor.targeting(True, False)) is not predictor:  # its residuals are other ones
        targets["population"] = replace(fit, predictor=over_all)
    smearings = {target: found for target, own in targets.items() if (found := summarised(own))}
    return content | {"smearing": SMEARINGS.write(smearings)}


def read_model(content: Any, functions: Functions) -> SavedFit:
    found = RESULTS.read(content)
    model, estimates, own = found["call"], found["estimates"], dict[str, Any]()
    kind: type[SavedFit] = SavedFit
    if key := next((key for key in ("equations", "imputations") if key in content), None):
        parts = [read_model(part, functions) for part in as_list(content[key])]
        require(parts, f"{key}: there are none")
        design, predictor = parts[0].sample.design, None
        if key == "equations":
            kind, own = SavedSystem, {"equations": {part.model.equation: part for part in parts}}
            predictor = Predictor(design, estimates, outcomes=tuple(own["equations"]))
        else:
            kind, own = SavedPool, {"fits": parts}
    else:
        design = DESIGN.read(content["design"], functions=functions)
        predictor = PREDICTOR.read(as_object(content["prediction"]), design=design, estimates=estimates)
        kind = SavedCategories if isinstance(predictor, CategoryPredictor) else SavedFit
    return kind(
        model=model,
        sample=NoSample(design, NoRows(), Specification(design.formula, omit=model.omitted), found["rows"]),
        estimation=Estimation(
            estimates, remarks=found["remarks"], dispersion=found["dispersion"], **found["estimation"]
        ),
        predictor=predictor,  # type: ignore[arg-type]
        covariance=found["sandwich"] or CLASSICAL,
        numbers=found["statistics"],
        grounds=found["grounds"],
        blocks=SUMMARY.read(content["summary"]),
        named_tables=found["tables"],
        shown=found["reported"],
        smeared=SMEARINGS.read(content.get("smearing", {})),
        **own,
    )
