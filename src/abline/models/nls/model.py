"""Fitting a nonlinear formula."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from abline.data.source import Source
from abline.formula import stateful
from abline.formula.design import Batch
from abline.formula.evaluate import FALLBACKS, require_known_functions
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Call, Chain, Formula, Literal, Name, Node, names_in
from abline.formula.update import substituted, updated_response
from abline.inference.covariance import Vcov
from abline.inference.estimates import Estimates
from abline.models.estimation import Estimation, Likelihood
from abline.models.model import Functions, Member, Model
from abline.models.nls.curve import Curve, is_linear_in
from abline.models.nls.fit import CurvePredictor, NonlinearFit
from abline.models.nls.mixed_fit import NonlinearMixedFit
from abline.models.nls.mixed_fitting import fit_mixed
from abline.models.nls.profile import Search
from abline.models.nls.random import RandomPart
from abline.models.nls.standard import self_started, standard_calls, written_out
from abline.models.nls.starts import from_grids, from_multiples
from abline.numerics.nonlinear import Point, minimise
from abline.numerics.solution import Basis
from abline.results.errors import AblineError, suggestion
from abline.results.named import Named
from abline.results.remark import Remark
from abline.results.wording import count, listing, number


def nls(
    formula: str,
    data: Any,
    start: Mapping[str, float] | None = None,
    *,
    random: str | None = None,
    lower: Mapping[str, float] | None = None,
    upper: Mapping[str, float] | None = None,
    weights: Any = None,
    frequency: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    time: Any = None,
    functions: Functions | None = None,
) -> "NonlinearFit | NonlinearMixedFit":
    """Fit a curve by least squares or, with `random`, by maximum likelihood.

    It is an error if the search does not converge.

    Args:
        formula: The response, and arithmetic on columns and parameters, such as `rate ~ Vm*conc/(K + conc)`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path.
        start: A first guess at each parameter, by name. R's curves, such as `SSlogis(x, Asym, xmid, scal)`,
            need none.
        random: The parameters that vary between groups, such as `Asym + xmid | Tree`. With `||` their
            effects are not correlated.
        lower: The least values of some parameters, by name.
        upper: The greatest values of some parameters, by name.
        weights: A column, or an array, of weights inversely proportional to the variances.
        frequency: A column, or an array, of how many times each row occurred.
        vcov: The covariance of the parameters.
        cluster: A column, or an array, of groups for clustered standard errors; or two columns.
        lags: The lags of Newey–West standard errors.
        time: A column, or an array, that orders the rows for `HAC`.
        functions: Your own functions for the formula, by name. Each must work row by row.
    """
    return NonlinearModel.call(**locals())


@dataclass(frozen=True, eq=False, kw_only=True)
class NonlinearModel(Model[NonlinearFit | NonlinearMixedFit]):
    verb = "nls"
    kind = "Nonlinear model"

    start: Mapping[str, float] | None = None
    random: str | None = None
    lower: Mapping[str, float] | None = None
    upper: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        require_known_functions(self.expression, self.functions or {})
        for option in ("start", "lower", "upper"):
            object.__setattr__(self, option, _numbers(option, getattr(self, option)) or None)
        if self.random_part and (self.lower or self.upper):
            raise AblineError(
                "A fit with random parameters takes no bounds. To keep a parameter positive, write it as "
                "exp() of another."
            )

    @cached_property
    def expression(self) -> Node:
        return written_out(self.parsed.right, self.functions or {})

    @cached_property
    def random_part(self) -> RandomPart | None:
        return None if self.random is None else RandomPart.parse(self.random)

    @cached_property
    def guesses(self) -> dict[str, float]:
        """Every parameter, with 1 for those that a standard curve is to find."""
        given = dict(self.start or {})
        calls = standard_calls(self.parsed.right, self.functions or {})
        own = {name: 1.0 for call in calls for name in self_started(call).values()}
        return given if own.keys() <= given.keys() else own | given

    @property
    def title(self) -> str:
        return f"Nonlinear mixed model ({self.random_part}): {self.text}" if self.random else super().title

    @property
    def lacks(self) -> Mapping[Member, str]:
        lacks = {Member.TERMS: "it has parameters, not terms. Use fit.test, or ab.anova on nested fits"}
        if self.random:
            lacks[Member.ORIGINAL_SCALE] = "with random parameters, smearing would miss the groups' part"
        return lacks

    def edited(self, formula: str) -> str:
        """The right side is arithmetic, so nothing is simplified."""
        new = parse_formula(formula)
        return str(Formula(updated_response(self.parsed, new), substituted(self.parsed.right, new.right)))

    def with_fixed_terms(self, plain: str) -> None:
        return None

    def specification(self, source: Source) -> Specification:
        """That of a linear model in the columns, from which checks and plots learn the predictors.

        Those that shape the curve come before those that only scale it, as a dose does, since plots go along
        the first.
        """
        parsed, start, part = self.parsed, self.guesses, self.random_part
        columns = sorted(
            _columns(parsed, source, start), key=lambda name: is_linear_in(self.expression, [name])
        )
        right = Chain((Literal(1.0), *map(Name, columns)), ("+",) * len(columns)) if columns else Literal(1.0)
        learned = _learning_calls(parsed.right, start, self.functions or {})
        if part:
            part.places(list(start))
        return Specification(
            Formula(parsed.response, right), extras=learned, groups=part.roles if part else {}
        )

    def fit(
        self, sample: Sample, start: NonlinearFit | NonlinearMixedFit | None = None
    ) -> NonlinearFit | NonlinearMixedFit:
        guesses, names = self.guesses, tuple(self.guesses)
        lower, upper = (
            _bounds("lower", self.lower, guesses, -math.inf),
            _bounds("upper", self.upper, guesses, math.inf),
        )
        wanted = [] if start else [name for name in names if name not in (self.start or {})]
        first = start.estimates.values if start else np.array(list(guesses.values()))
        first = np.where(np.isin(names, wanted), np.clip(first, lower, upper), first)
        search = Search(Curve(self.expression, names), first, lower, upper)
        _require_inside(search)
        if sample.census.used < len(names):
            raise AblineError(
                f"{count(len(names), 'parameter')} cannot be fitted to {count(sample.census.used, 'row')}."
            )
        part = self.random_part
        batch = sample.collect("A nonlinear fit", copies=2 + len(names) * (3 * len(names) if part else 2))
        if part and isinstance(start, NonlinearMixedFit):
            return fit_mixed(self, sample, batch, search, part, start.effects)
        point, restarted = self._minimum(sample, batch, search, wanted, persist=start is None)
        if not point.converged and not (part and not wanted):
            raise AblineError(_failure(names, point))
        if point.converged and (part or wanted or restarted):
            search = replace(search, start=point.parameters)
        if part:
            return fit_mixed(self, sample, batch, search, part, None)
        return self._by_least_squares(sample, batch, search, point, restarted)

    def _minimum(
        self, sample: Sample, batch: Batch, search: Search, wanted: list[str], persist: bool
    ) -> tuple[Point, bool]:
        """Where the search ends, and whether it had to `persist` from other values than the user's."""
        calls = standard_calls(self.parsed.right, self.functions or {})
        undefined = _undefined_row(batch, search)
        if wanted:
            point = from_grids(search, batch, calls, wanted)
        else:
            point = minimise(search.problem(batch), search.start) if undefined is None else None
        if persist and not (point and point.converged and not _is_idle(batch, point)):
            other = from_grids(search, batch, calls, search.curve.names) if calls and not wanted else None
            other = other if other and other.converged else from_multiples(search, batch)
            # A minimum that was reached gives way only to one that is far better.
            if (
                other
                and other.converged
                and (not point or other.size <= point.size * (0.7 if point.converged else 1 + 1e-6))
            ):
                return other, not wanted
        if point is None:
            (row,) = sample.source.row_names([int(batch.positions[undefined or 0])])
            if wanted:
                raise AblineError(
                    f"No start values were found at which the formula is defined: see row {row}."
                )
            raise AblineError(
                f"At the start values ({_spelt(search.curve.names, search.start)}), the formula or its "
                f"derivative is undefined or vast in row {row}. Choose start values at which it is near the "
                "response."
            )
        return point, False

    def _by_least_squares(
        self, sample: Sample, batch: Batch, search: Search, point: Point, restarted: bool
    ) -> NonlinearFit:
        names, problem = search.curve.names, search.problem(batch)
        rss, rank = point.size**2 if point.size > problem.floor else 0.0, int(point.free.sum())
        df, values = len(batch) - rank, point.parameters
        variance = rss / df if df else math.nan
        estimates = Estimates(
            names, values, values, Basis.of_root(point.root), math.sqrt(variance), df, unknown=~point.free
        )
        log_weights = 0.0 if batch.weights is None else float(np.log(batch.weights).sum())
        estimation = Estimation(
            estimates,
            df,
            tuple(_remarks(names, point, rss, df, restarted)),
            dispersion=variance,
            deviance=rss,
            likelihood=Likelihood.of_least_squares(rss, len(batch), rank, log_weights),
            compared_by="deviance",
            exact=not rss,
        )
        predictor = CurvePredictor(sample.design, estimates, variance, curve=search.curve)
        return NonlinearFit(
            model=self, sample=sample, estimation=estimation, predictor=predictor, search=search
        )


def _numbers(option: str, given: Any) -> dict[str, float]:
    if not isinstance(given, Mapping | Named | None):
        raise AblineError(f"{option} must map parameters to numbers, such as {{'a': 1, 'b': 0.5}}.")
    pairs = dict(() if given is None else given.items())
    for name, value in pairs.items():
        if not isinstance(value, Real) or math.isnan(value) or (option == "start" and math.isinf(value)):
            raise AblineError(f"The {option} value of {name} must be a finite number, not {value!r}.")
    return {str(name): float(value) for name, value in pairs.items()}


def _columns(formula: Formula, source: Source, start: Mapping[str, float]) -> list[str]:
    """The columns on the right, once every other name there is known to be a parameter."""
    used, known = names_in(formula.right), set(source.names)
    left = names_in(formula.response) if formula.response else []
    if unknown := [
        name for name in used if name not in start and name not in known and name not in FALLBACKS
    ]:
        example = {**start, **dict.fromkeys(unknown, 1)}
        hint = suggestion(
            unknown[0], [*source.names, *(name for name in start if name not in used)], "columns"
        )
        raise AblineError(
            f"There is no start value for {listing(unknown)}, and no column so named. "
            f"Give one, as in start={example}. {hint}"
        )
    for name in start:
        if name in left and name not in known:
            raise AblineError(f"The parameter {name} is on the left of ~, where only columns may be.")
        if name not in used:
            raise AblineError(f"start has {name!r}, which is not on the right of the formula. Remove it.")
        if name in known:
            raise AblineError(f"{name!r} is both a parameter and a column of the data. Rename the parameter.")
    if not start:
        raise AblineError(f"{formula} has no parameters: every name is a column. Write it as y ~ a*x^b.")
    return [name for name in used if name in known]


def _bounds(option: str, given: Any, start: Mapping[str, float], default: float) -> np.ndarray:
    bounds = _numbers(option, given)
    for name in bounds:
        if name not in start:
            raise AblineError(
                f"{option} has {name!r}, which is no parameter. {suggestion(name, start, 'parameters')}"
            )
    return np.array([bounds.get(name, default) for name in start])


def _require_inside(search: Search) -> None:
    for name, start, low, high in zip(
        search.curve.names, search.start, search.lower, search.upper, strict=True
    ):
        if low >= high:
            raise AblineError(
                f"The lower bound of {name} must be below the upper. To fix it, write its value in the "
                "formula."
            )
        if not low <= start <= high:
            raise AblineError(f"The start value of {name}, {start:g}, is outside {low:g} to {high:g}.")


def _learning_calls(right: Node, start: Mapping[str, float], users: Mapping[str, Any]) -> dict[str, Node]:
    """Calls such as mean(x), which the design must learn so that new data gets the same value."""
    calls: dict[str, Node] = {}
    for node in right.walk():
        if isinstance(node, Call) and node.function in stateful.LEARNERS and node.function not in users:
            if set(names_in(node)) & start.keys():
                raise AblineError(f"{node.text} learns from the data, so it cannot take a parameter.")
            # Wrapped so that it has a value in every row, and leaves no row out.
            each = Chain((node, *node.arguments[:1]), ("+",) * bool(node.arguments))
            calls[f"({node.text})"] = Call("is.na", (each,), (None,))
    return calls


def _undefined_row(batch: Batch, search: Search) -> int | None:
    """The first in which the curve or a derivative is undefined or vast at the start."""
    values = np.column_stack(
        [own(batch, search.start) for own in (search.curve.values, search.curve.jacobian)]
    )
    sound = np.abs(values).max(axis=1) < 1e150
    return None if sound.all() else int(np.argmin(sound))


def _is_idle(batch: Batch, point: Point) -> bool:
    """Whether a minimum is no better than a constant, as when the curve is zero in all rows but one."""
    mean = np.average(batch.y, weights=batch.weights)
    return point.size**2 >= np.sum((1.0 if batch.weights is None else batch.weights) * (batch.y - mean) ** 2)


def _failure(names: tuple[str, ...], point: Point) -> str:
    where = _spelt(names, point.parameters)
    if not point.tangled.any():
        return (
            f"The fit did not converge: the sum of squares was still falling at {where}. Try other start "
            "values. If a parameter grows without limit, the data do not determine it: use a simpler model."
        )
    tangled = np.array(names)[point.tangled]
    what = f"{tangled[0]} has no effect on the fit"
    if len(tangled) > 1:
        what = f"the effects of {listing(tangled)} cannot be told apart, or are none"
    return (
        f"The fit did not converge: at {where}, {what} (a singular gradient). Try other start values, or "
        "remove a parameter that the data cannot determine."
    )


def _remarks(names: tuple[str, ...], point: Point, rss: float, df: int, restarted: bool) -> list[Remark]:
    remarks = []
    if restarted:
        text = "The start values led to no good minimum, so a search over other values found this one."
        remarks.append(Remark.note("restarted", text))
    if not df:
        remarks.append(
            Remark.warning(
                "saturated", "With as many parameters as rows, nothing is left to estimate the error."
            )
        )
    elif not rss:
        remarks.append(
            Remark.warning(
                "exact", "The model fits exactly, so the standard errors are zero and the tests mean nothing."
            )
        )
    if not point.free.all():
        remarks.append(
            Remark.warning(
                "at_bound",
                f"At a bound, and so without a standard error: {listing(np.array(names)[~point.free])}. The "
                "other standard errors take that as known.",
            )
        )
    if point.corner:
        remarks.append(
            Remark.warning(
                "corner",
                "The minimum is at a corner of the formula, so the standard errors are rough. Prefer "
                "fit.profile() or fit.bootstrap().",
            )
        )
    return remarks


def _spelt(names: tuple[str, ...], values: np.ndarray) -> str:
    return listing(f"{name} = {number(value)}" for name, value in zip(names, values, strict=True))
