"""The function `system`, and the estimator behind it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from abline.formula.sample import Sample
from abline.inference.estimates import Estimates, square_root
from abline.models.fit import Vcov
from abline.models.iv.fit import IvFit
from abline.models.iv.model import two_stages
from abline.models.linear import fit_linear
from abline.models.precision import wants_precise_columns
from abline.models.system.equations import (
    Equation,
    feedback,
    read_equations,
    read_instruments,
    specification_of,
)
from abline.models.system.fit import SystemFit
from abline.models.system.joint import Joint, Parts, Single, solve_jointly
from abline.numerics.solution import Alias, Basis
from abline.results.errors import AblineError, require_choice
from abline.results.wording import count, listing

METHODS = ("sur", "2sls", "3sls", "ols")


def system(
    equations: Mapping[str, str] | Sequence[str] | str,
    data: Any,
    method: Literal["sur", "2sls", "3sls", "ols"] | None = None,
    instruments: str | None = None,
    *,
    iterate: bool = False,
    weights: Any = None,
    vcov: Vcov = "classical",
    cluster: Any = None,
    lags: int | None = None,
    contrasts: Mapping[str, str] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> SystemFit:
    """Fit several linear equations together. The coefficients are named like `demand_price`.

    Args:
        equations: Formulas by name, or text such as `demand: Q ~ P + D; supply: Q ~ P + F + A`.
        data: A pandas, polars, Arrow or Dask table, a dict of columns, or a path. A row is used only if every
            equation can use it.
        method: Seemingly unrelated regressions, two- or three-stage least squares, or each equation by
            ordinary least squares. The default is sur, or 3sls if there are instruments.
        instruments: Every exogenous variable of the system, such as `~ D + F + A`.
        iterate: Estimate the covariance of the errors again from the new residuals, until it settles.
        weights: A column, or an array, of weights inversely proportional to a row's variances.
        vcov: The covariance of the coefficients.
        cluster: A column, or an array, of groups for clustered standard errors.
        lags: The lags of Newey–West standard errors.
        contrasts: The coding of factors, by name: treatment, sum, helmert or poly.
        functions: Your own functions for the formulas, by name. Each must work row by row.
    """
    method = method or ("sur" if instruments is None else "3sls")
    require_choice("method", chosen := method.lower() if isinstance(method, str) else method, METHODS)
    if chosen.endswith("sls") and instruments is None:
        raise AblineError(
            f"{chosen} needs instruments: every exogenous variable, as in instruments='~ D + F + A'."
        )
    if instruments is not None and not chosen.endswith("sls"):
        raise AblineError(f"{chosen} takes no instruments. Leave them out, or use method='3sls'.")
    if iterate and chosen not in ("sur", "3sls"):
        raise AblineError(f"{chosen} fits each equation alone, so there is nothing to iterate.")
    read = read_equations(equations)
    listed = None if instruments is None else read_instruments(instruments, read)
    specification = specification_of(read, listed, weights=weights, contrasts=contrasts, functions=functions)
    return fit_system(Sample.learn(specification, data), read, chosen, bool(iterate)).announced(
        vcov, cluster, lags
    )


def fit_system(sample: Sample, equations: tuple[Equation, ...], method: str, iterate: bool) -> SystemFit:
    rows, instrumented = sample.cached(), method.endswith("sls")
    singles = [_alone(equation, rows, instrumented) for equation in equations]
    bases = [single.estimates.basis for single in singles]
    if wants_precise_columns(
        sample, *bases, *(s.first.solution.basis for s in singles if isinstance(s, IvFit))
    ):
        return fit_system(sample.precisely(), equations, method, iterate)
    parts = Parts(
        equations, tuple(_unheld(s, e.sample(sample)) for s, e in zip(singles, equations, strict=True))
    )
    joint = solve_jointly(rows, parts, method in ("sur", "3sls"), iterate)
    warnings = [
        f"In {equation.name}: {warning}".replace("anderson_rubin()", "ab.iv and its anderson_rubin()")
        for equation, single in zip(equations, singles, strict=True)
        for warning in single.warnings
    ]
    if not joint.converged:
        warnings.append(
            f"The fit did not converge in {count(joint.iterations, 'iteration')}. Use iterate=False."
        )
    notes = dict.fromkeys(note for single in singles for note in single.notes)
    if not instrumented and (shared := feedback(equations)):
        warnings.append(
            f"{listing(shared)} {'is' if len(shared) == 1 else 'are'} explained by one equation and used by "
            f"another, which biases {method.upper()} unless the errors are unrelated and nothing feeds back. "
            "Give instruments, for 3SLS."
        )
    return SystemFit(
        sample=sample,
        estimates=_estimates(parts, joint),
        estimator=partial(fit_system, equations=equations, method=method, iterate=iterate),
        notes=tuple(notes),
        warnings=tuple(warnings),
        method=method,
        iterate=iterate,
        parts=parts,
        joint=joint,
    )


def _alone(equation: Equation, sample: Sample, instrumented: bool) -> Single:
    try:
        single = (two_stages if instrumented else fit_linear)(equation.sample(sample))
    except AblineError as error:
        raise AblineError(f"In {equation.name}: {error}") from None
    if not single.df_residual:
        raise AblineError(f"The equation {equation.name} has as many coefficients as rows. Use fewer terms.")
    return single  # type: ignore[return-value]


def _unheld(single: Any, sample: Sample) -> Single:
    """The fit without the cached rows."""
    inner = {"ols": replace(single.ols, sample=sample)} if isinstance(single, IvFit) else {}
    return replace(single, sample=sample, **inner)


def _estimates(parts: Parts, joint: Joint) -> Estimates:
    alone = [single.estimates for single in parts.singles]
    names = [f"{e.name}_{name}" for e, own in zip(parts.equations, alone, strict=True) for name in own.names]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise AblineError(f"Two coefficients would be named {listing(repeated)}. Rename an equation.")
    root, start, aliases = np.zeros((len(names), len(joint.shift))), 0, []
    for own, span in zip(alone, parts.spans, strict=True):
        root[start : start + len(own.names), span] = own.basis.root
        aliases += [
            Alias(start + a.column, tuple(start + parent for parent in a.parents), a.direction, a.slack)
            for a in own.basis.aliases
        ]
        start += len(own.names)
    values = np.concatenate([own.values for own in alone]) + root @ joint.shift
    size = len(joint.shift)
    basis = Basis(root @ joint.root, np.eye(size), np.zeros(size), tuple(aliases))
    df = np.concatenate([np.full(len(own.names), own.df) for own in alone])
    return Estimates(tuple(names), values, np.nan_to_num(values), basis, square_root(joint.spread), df)
