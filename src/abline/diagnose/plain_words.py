"""A fit in sentences, for readers who do not read tables of coefficients."""

import numpy as np

from abline.data.columns import Numbers
from abline.formula.evaluate import PER_DAY
from abline.formula.layout import Term
from abline.formula.syntax import Call, Name
from abline.models import registry
from abline.models.fit import Fit
from abline.results.errors import AblineError
from abline.results.wording import count, listing, number

MOST_SENTENCES = 12
DOUBLINGS = {"log": np.log(2), "log2": 1.0, "log10": np.log10(2)}


def plain_words(fit: Fit) -> list[str]:
    sentences = registry.piece(fit.verb, "words")(fit)
    if sentences is None:
        try:
            terms = fit.term_layout("terms").terms
        except AblineError:
            terms = ()
        table = fit.tidy().to_dict()
        sentences = list(
            dict.fromkeys(
                sentence for term in terms[: 4 * MOST_SENTENCES] for sentence in _about(fit, term, table)
            )
        )
    words = [_overview(fit), *sentences[:MOST_SENTENCES]]
    if len(sentences) > MOST_SENTENCES:
        words.append("The table below has the rest.")
    if sentences and fit.verb != "iv":
        held = (
            ", each with the other predictors held fixed" if len(fit.sample.design.layout.terms) > 1 else ""
        )
        words.append(f"These are associations in this data{held}. By themselves they do not show causes.")
    return words


def _overview(fit: Fit) -> str:
    found, response = fit.statistics(), fit.sample.design.response
    sentence = f"The model was fitted to {count(found['nobs'], 'row')}."
    if np.isfinite(found.get("r2", np.nan)) and found["r2"] >= 0 and fit.sample.design.layout.intercept:
        sentence += f" It accounts for {found['r2']:.0%} of the variation in {response}."
    if fit.verb == "lm" and np.isfinite(found["sigma"]) and fit.sample.specification.weights is None:
        sentence += f" A typical row is about {number(found['sigma'], 3)} from its prediction."
    return sentence


def _about(fit: Fit, term: Term, table: list[dict]) -> list[str]:
    design = fit.sample.design
    layout, columns = design.layout, design.columns_of(*term.variables)
    if len(term.variables) > 1:
        first, *others = term.variables
        return [
            f"The effect of {first} is allowed to depend on {listing(others)}, so no one number describes "
            "it: see the effect plots."
        ]
    sharing = [
        other
        for other in layout.terms
        if other is not term and set(columns) & set(design.columns_of(*other.variables))
    ]
    if any(len(other.variables) > 1 for other in sharing):
        return []
    name, rows = term.label, [table[column] for column in term.columns]
    node, factor = design.variables[name], layout.factors.get(name)
    if factor and factor.contrast == "treatment" and not term.full[0] and not sharing:
        subject = columns[0] if name.startswith(("factor(", "relevel(")) else name
        causes = [f"Having {subject} = {level} rather than {factor.levels[0]}" for level in factor.levels[1:]]
        return [_sentence(fit, cause, row, 1.0) for cause, row in zip(causes, rows, strict=True)]
    if factor or sharing or len(rows) > 1:
        return [
            f"How {design.response} goes with {listing(columns)} takes more than one number: see the effect "
            "plots."
        ]
    if isinstance(node, Call) and node.function in DOUBLINGS and len(node.arguments) == 1:
        return [_sentence(fit, f"Doubling {node.arguments[0].text}", rows[0], DOUBLINGS[node.function])]
    column = fit.sample.source.take([0], columns)[columns[0]] if isinstance(node, Name) else None
    if isinstance(column, Numbers) and column.unit != "number":
        return [_sentence(fit, f"One day later in {name}", rows[0], PER_DAY[column.unit])]
    return [_sentence(fit, f"One more unit of {name}", rows[0], 1.0)]


def _sentence(fit: Fit, cause: str, row: dict, step: float) -> str:
    if np.isnan(row["estimate"]):
        return f"The effect of {row['term']} cannot be told from those of the other predictors."
    values = step * np.array([row["estimate"], row["conf_low"], row["conf_high"]])
    response, unit = fit.sample.design.formula.response, ""
    if (
        isinstance(response, Call)
        and response.function in DOUBLINGS
        and len(response.arguments) == 1
        and np.abs(values).max() < 50
    ):
        values, response, unit = (
            100 * (np.exp2(values / DOUBLINGS[response.function]) - 1),
            response.arguments[0],
            "%",
        )
    estimate, low, high = (f"{'+' * bool(value > 0)}{number(value, 3)}{unit}" for value in values)
    interval = f" (95% interval {low} to {high})" if np.isfinite(values).all() else ""
    doubt = ", which could be chance" if row["p_value"] >= 0.05 else ""
    return (
        f"{cause} goes with a change of {estimate} in "
        f"{response.text if response else 'the response'}{interval}{doubt}."
    )
