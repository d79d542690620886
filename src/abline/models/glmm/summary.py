"""How a generalised mixed model describes itself."""

from abline.likelihood.families import Gamma, NegativeBinomial
from abline.models.glmm.fit import GlmmFit
from abline.models.mixed.summary import random_blocks
from abline.models.summary import likelihood_line, ratio_blocks
from abline.results.document import Block, Text
from abline.results.wording import number


def blocks(fit: GlmmFit) -> list[Block]:
    family, lines = fit.distribution, []
    if isinstance(family, NegativeBinomial):
        lines.append(f"Theta: {number(family.theta)}")
    elif isinstance(family, Gamma):
        lines.append(f"Dispersion: {number(fit.dispersion)}")
    method = "Laplace’s method" if fit.points == 1 else f"adaptive quadrature on {fit.points} points"
    lines += [likelihood_line(fit), f"By maximum likelihood, with {method}."]
    ratios = ratio_blocks(fit.ratios()) if fit.ratio_name else []
    return [
        *random_blocks(fit),
        fit.estimates.summary_table("Fixed effects"),
        *ratios,
        Text("\n".join(lines)),
    ]


def plain_words(fit: GlmmFit) -> list[str]:
    return ["These effects are averaged over the groups. The coefficients compare rows of one group."]
