"""The formulas that would mend a pattern, tried on an excerpt of the rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from abline.diagnose.excerpt import extract
from abline.diagnose.mends import spelt
from abline.diagnose.patterns import Pattern
from abline.formula.design import Batch
from abline.formula.layout import Numeric
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.syntax import Name
from abline.models.fit import ResponseFit
from abline.models.linear import LinearFit, fit_linear
from abline.results.errors import AblineError
from abline.transform.boxcox import simple_power_for

DECISIVE = 6.0  # in BIC
WIDE_RANGE, VAST_RANGE = 10.0, 100.0
ODD = 3.0  # in BIC: what a reciprocal must gain over the curves that readers know


@dataclass(frozen=True)
class Workbench:
    """Some rows of a linear fit's data in memory, and the fit's own formula fitted to them."""

    base: LinearFit

    @classmethod
    def of(cls, fit: ResponseFit, positions: np.ndarray, bad: np.ndarray) -> "Workbench | None":
        source = extract(fit, positions)
        formula, omit = parse_formula(spelt(fit)), tuple(np.flatnonzero(bad).tolist())
        try:
            return cls(
                fit_linear(
                    Sample.learn(
                        replace(fit.sample.specification, formula=formula, omit=omit, frequency=None), source
                    )
                )
            )
        except AblineError:
            return None

    def fit(self, formula: str, **changes: Any) -> LinearFit | None:
        try:
            fit = fit_linear(self.base.sample.relearn(formula=parse_formula(formula), **changes))
        except AblineError:
            return None
        sound = len(fit.solution.basis.aliases) <= len(self.base.solution.basis.aliases)
        return fit if sound and fit.df_residual > 1 else None

    def best_for(self, curve: Pattern) -> LinearFit | None:
        """The formula with the best BIC among those that give the curve or interaction."""
        fits = filter(None, map(self.fit, curved_formulas(self.base, curve)))
        return min(fits, key=lambda fit: _bic(fit) + oddness(fit), default=None)

    def rescaled(self, curved: LinearFit | None, only_curved: bool) -> LinearFit | None:
        """The best model of a simple power of the response, if it beats this one and the `curved` one."""
        design = self.base.sample.design
        if not isinstance(design.formula.response, Name) or design.offsets:
            return None
        fits, batch = [self.base], self.base.sample.collect("A transformation")
        if curved:
            numbers = [name for name in _numeric(self.base) if _is_raw(self.base, name)]
            wide = [name for name in numbers if 0 < WIDE_RANGE * batch[name].min() < batch[name].max()]
            logged = (
                self.fit(spelt(self.base, swaps={name: f"log({name})" for name in wide})) if wide else None
            )
            fits += filter(None, [None if only_curved else curved, logged])
        tried = []
        for fit in fits:
            choice = simple_power_for(fit, fit.sample.collect("A transformation"))
            if choice and (powered := self.fit(spelt(fit, response=choice[1]))):
                power = float(choice[0])
                jacobian = (power - 1) * np.log(batch.y).sum() + len(batch) * np.log(abs(power) or 1)
                tried.append((_bic(powered) - 2 * jacobian + DECISIVE * (fit is not self.base), powered))
        bic, best = min(tried, key=lambda pair: pair[0], default=(np.inf, None))
        return best if bic < min(_bic(self.base) - DECISIVE, _bic(curved or self.base)) else None


def _bic(fit: LinearFit) -> float:
    return fit.statistics()["bic"]


def oddness(fit: ResponseFit) -> float:
    return ODD * any(name.startswith("I(1/") for name in fit.sample.design.layout.kinds)


def _powers_of(name: str) -> list[str]:
    """The terms that a spline or another scale for the variable takes the place of."""
    return [f"I({name}^{power})" for power in (2, 3)]


def _as_categories(fit: ResponseFit, name: str) -> str:
    return spelt(fit, swaps={name: f"factor({name})"}, drop=_powers_of(name))


def _numeric(fit: ResponseFit) -> list[str]:
    kinds = fit.sample.design.layout.kinds
    return [name for name, kind in kinds.items() if isinstance(kind, Numeric) and len(kind.suffixes) == 1]


def _is_raw(fit: ResponseFit, name: str) -> bool:
    """A column, or arithmetic on several such as a ratio: nobody has chosen its scale yet."""
    design = fit.sample.design
    derived = name.startswith("I(") and len(design.columns_of(name)) > 1
    return derived or isinstance(design.variables[name], Name)


def curved_formulas(fit: ResponseFit, curve: Pattern) -> list[str]:
    if curve.shape == "interaction":
        return [spelt(fit, add=":".join(curve.terms))]
    formulas = [_as_categories(fit, curve.terms[0])] if curve.shape == "factor" else []
    for name in curve.terms or _numeric(fit)[:8]:
        df = curve.df if curve.shape == "spline" else 4
        swaps = [f"log({name})", f"sqrt({name})", f"I(1/{name})"] if _is_raw(fit, name) else []
        swaps += [f"ns({name}, df = {k})" for k in dict.fromkeys((3, df))]
        drop = _powers_of(name)
        formulas += [
            spelt(fit, add=f"I({name}^2)"),
            *(spelt(fit, swaps={name: swap}, drop=drop) for swap in swaps),
        ]
    return formulas


def formula_as_tested(fit: ResponseFit, curve: Pattern) -> str | None:
    """The formula with the curve or interaction that the test found, for fits that are slow to try out."""
    if not curve.terms or not set(curve.terms) <= set(fit.sample.design.layout.kinds):
        return None
    name, shape, df = curve.terms[0], curve.shape, curve.df
    if shape == "factor":
        return fit.model.with_fixed_terms(_as_categories(fit, name))
    if shape == "spline":
        return fit.model.with_fixed_terms(
            spelt(fit, swaps={name: f"ns({name}, df = {df})"}, drop=_powers_of(name))
        )
    added = {"square": f"I({name}^2)", "log": f"log({name})", "interaction": ":".join(curve.terms)}
    return fit.model.with_fixed_terms(spelt(fit, add=added[shape]))


def in_logarithms(fit: ResponseFit, batch: Batch) -> str | None:
    """The formula with the logarithms of a positive response, and of predictors that span a wide range."""
    design = fit.sample.design
    if not isinstance(design.formula.response, Name) or design.offsets or batch.y.min() <= 0:
        return None
    plain = [name for name in _numeric(fit) if _is_raw(fit, name)]
    swaps = {name: f"log({name})" for name in plain if 0 < VAST_RANGE * batch[name].min() < batch[name].max()}
    return fit.model.with_fixed_terms(spelt(fit, f"log({design.response})", swaps))
