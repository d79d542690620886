"""What a structural equation model says of itself."""

import numpy as np

from abline.models.sem.fit import SemFit
from abline.models.sem.syntax import Relation
from abline.results import wording
from abline.results.document import Block, Text
from abline.results.table import Table
from abline.results.wording import count, listing, number

NOTABLE_INDEX = 10.0
SECTIONS = ("Latent variables", "Regressions", "Covariances", "Intercepts", "Variances", "Defined parameters")
HEADERS = {
    "term": "",
    "label": "Label",
    "estimate": "Estimate",
    "std_error": "Std. Error",
    "statistic": "z value",
    "p_value": "Pr(>|z|)",
    "standardized": "Standardized",
}


def _fit_blocks(fit: SemFit) -> list[Block]:
    found = fit.statistics()
    method = (
        "Full-information maximum likelihood"
        if fit.options().get("missing") == "ml"
        else "Maximum likelihood"
    )
    lines = [f"{method}: {count(found['nobs'], 'row')}, {count(found['npar'], 'free parameter')}"]
    if found["df"]:
        lines += [
            f"Chi-squared: {found['chisq']:.3f} on {found['df']} DF, {wording.p_value(found['p_value'])}",
            f"CFI: {found['cfi']:.3f},  TLI: {found['tli']:.3f},  SRMR: {found['srmr']:.3f}",
            f"RMSEA: {found['rmsea']:.3f} (90% interval {found['rmsea_low']:.3f} to "
            f"{found['rmsea_high']:.3f})",
        ]
    else:
        lines.append("With no degrees of freedom, the model's fit cannot be tested.")
    lines.append(f"Log-likelihood: {found['loglik']:.2f},  AIC: {found['aic']:.2f},  BIC: {found['bic']:.2f}")
    return [Text("\n".join(lines))]


def _parameter_blocks(fit: SemFit) -> list[Block]:
    structure, table = fit.structure, fit.parameters()
    sections = [-1 if row.left in structure.given else _section(row) for row in structure.rows]
    places = np.array(sections + [len(SECTIONS) - 1] * len(structure.syntax.definitions))
    table["std_error"][table["std_error"] == 0] = np.nan
    blocks: list[Block] = []
    for place, title in enumerate(SECTIONS):
        if (rows := places == place).any():
            shown = [name for name in HEADERS if name != "label" or any(table[name][rows])]
            blocks.append(
                Table({name: table[name][rows] for name in shown}, title=title, headers=HEADERS, blank="")
            )
    if len(fit.r2):
        blocks.append(
            Text("R-squared: " + ",  ".join(f"{name} {value:.3f}" for name, value in fit.r2.items()))
        )
    legend = (
        "A parameter without a standard error is fixed. An indicator's or outcome's variance is its "
        "residual one."
    )
    return [*blocks, Text(legend, "aside")]


def _section(row: Relation) -> int:
    return (
        4 if row.operator == "~~" and row.left == row.right else ("=~", "~", "~~", "~1").index(row.operator)
    )


def plain_words(fit: SemFit) -> list[str]:
    structure, rows = fit.structure, fit.parameters().to_dict()
    pairs, sentences = list(zip(structure.rows, rows, strict=False)), []
    for latent in structure.latent:
        sizes = [own["standardized"] for row, own in pairs if row.operator == "=~" and row.left == latent]
        sentences.append(
            f"{latent} is measured by {listing(structure.indicators(latent))}, with standardized loadings "
            f"from {number(min(sizes), 2)} to {number(max(sizes), 2)}."
        )
    sentences += [
        f"One standard deviation more of {row.right} goes with {number(abs(own['standardized']), 2)} of one "
        f"{'more' if own['estimate'] > 0 else 'less'} of {row.left} ({wording.p_value(own['p_value'])})."
        for row, own in pairs
        if row.operator == "~" and row.value is None
    ]
    return [*sentences, "The arrows are assumptions: models with other arrows may fit these data as well."]


def blocks(fit: SemFit) -> list[Block]:
    return [*_fit_blocks(fit), *_parameter_blocks(fit)]
