"""The formulas that would mend a pattern, tried on an excerpt of the rows."""

from dataclasses import dataclass, replace

import numpy as np

from abline.data.memory import MemorySource
from abline.diagnose.calls import spelt
from abline.diagnose.patterns import Pattern
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.syntax import Name
from abline.models.fit import Fit
from abline.models.linear import LinearFit, fit_linear
from abline.results.errors import AblineError


@dataclass(frozen=True)
class Workbench:
    """Some rows of a linear fit's data in memory, and the fit's own formula fitted to them."""

    base: LinearFit

    @classmethod
    def of(cls, fit: Fit, positions: np.ndarray) -> "Workbench | None":
        source = MemorySource.of_columns(fit.sample.source.take(positions, fit.sample.design.columns))
        specification = replace(fit.sample.specification, formula=parse_formula(spelt(fit)), omit=())
        try:
            return cls(fit_linear(Sample.learn(specification, source)))
        except AblineError:
            return None

    def fit(self, formula: str) -> LinearFit | None:
        try:
            fit = fit_linear(self.base.sample.relearn(formula=parse_formula(formula)))
        except AblineError:
            return None
        return (
            fit
            if fit.df_residual > 1
            and len(fit.solution.basis.aliases) <= len(self.base.solution.basis.aliases)
            else None
        )

    def best_for(self, curve: Pattern) -> LinearFit | None:
        """The formula with the best BIC among those that give the curve or interaction."""
        fits = filter(None, map(self.fit, _candidates(self.base, curve)))
        return min(fits, key=lambda fit: fit.statistics()["bic"], default=None)

    def transformed(self) -> LinearFit | None:
        """The same model of the response's best simple power, if that is not 1."""
        from abline.transform.boxcox import simple_power_for

        if not isinstance(self.base.sample.design.formula.response, Name) or self.base.sample.design.offsets:
            return None
        choice = simple_power_for(self.base, self.base.sample.collect("A transformation"))
        return self.fit(spelt(self.base, response=choice[1])) if choice else None


def _candidates(fit: Fit, curve: Pattern) -> list[str]:
    if curve.shape == "interaction":
        return [spelt(fit, add=":".join(curve.terms))]
    layout = fit.sample.design.layout
    numeric = [
        name for name, kind in layout.kinds.items() if name not in layout.factors and len(kind.suffixes) == 1
    ]  # type: ignore[arg-type]
    formulas = []
    for name in curve.terms or numeric[:8]:
        node = fit.sample.design.variables[name]
        df = int(curve.shape.split()[-1]) if curve.shape.startswith("spline") else 4
        swaps = [f"log({name})", f"sqrt({name})", f"I(1/{name})"] * isinstance(node, Name)
        swaps += [f"ns({name}, df = {k})" for k in dict.fromkeys((3, df))]
        formulas += [spelt(fit, add=f"I({name}^2)"), *(spelt(fit, swap=(name, swap)) for swap in swaps)]
    return formulas
