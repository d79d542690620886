"""Imputing again so as to agree with a model's curves and interactions (Bartlett and others, 2015).

A missing predictor is drawn from its own model given the other predictors, times the likelihood of the row's
response under the model's terms. The first proposes several values, and the second chooses among them and the
present one. The table's other columns join the terms as plain predictors of the response.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from abline.data.columns import Chunk, Column
from abline.formula.contrasts import Factor
from abline.formula.design import RESPONSE, Design, RowError
from abline.formula.syntax import Name
from abline.incomplete.collinear import derived_variables
from abline.incomplete.convergence import FIRST_ITERATIONS, MOST_ITERATIONS, unsettled
from abline.incomplete.donors import draw_levels, nearest_donors
from abline.incomplete.filling import Filling, Settings
from abline.incomplete.outcome import Draw, Outcome
from abline.incomplete.proposals import Support
from abline.incomplete.variables import Variable, Variables, names_of, strongest
from abline.models.fit import Fit
from abline.models.gam.fit import GamFit
from abline.models.nls.fit import CurvePredictor
from abline.models.predictor import Predictor
from abline.numerics.matrix import Matrix
from abline.results.wording import count

PROPOSALS, LEAST_PROPOSALS, MOST_PROPOSALS = 4000, 5, 30  # for all of a variable's gaps, and for each
MOST_AT_FIRST = 40  # iterations
ROWS_A_COLUMN = 4
BEYOND_CHANCE = 5


def refilled(variables: Variables, settings: Settings, filling: Filling, fit: Fit) -> Filling | None:
    """New fills that suit a fit to one of the filled tables, or None if its model does not allow it."""
    model = _Model.of(variables, fit)
    if model is None or filling.chains is None:
        return None
    # The start is forgotten about as fast as a power of the share of rows that lack something.
    lacking = np.any([v.gaps for v in filling.fills if v.name in fit.sample.design.columns], axis=0).mean()
    needed = math.ceil(math.log(0.01) / math.log(np.clip(lacking, 0.1, 0.99)))
    first = settings.iterations or min(max(needed, FIRST_ITERATIONS), MOST_AT_FIRST)
    starts, entropy = (
        {variable: filling.values(variable) for variable in filling.fills},
        filling.chains.entropy,
    )

    def drawn(model: _Model) -> Filling:
        chains = [
            _Chain(model, {v: values[k] for v, values in starts.items()}, settings.donors, random)
            for k, random in enumerate(np.random.default_rng(entropy).spawn(settings.m))
        ]
        doubts = _run(chains, first, settings.iterations or MOST_ITERATIONS) if model.predictors else []
        ends = [chain.finished() for chain in chains]
        fills = {v: [model.supports[v].fill(end[v]) for end in ends] for v in ends[0]}
        return replace(filling, fills={**filling.fills, **fills}, warnings=[*filling.warnings, *doubts])

    try:
        return drawn(model)
    except RowError:  # a term is not defined beyond the observed values
        supports = {variable: replace(own, continuous=False) for variable, own in model.supports.items()}
    try:
        return drawn(replace(model, supports=supports))
    except RowError:  # nor for every combination of them
        return None


def _run(chains: Sequence[_Chain], first: int, most: int) -> list[str]:
    """Doubles the iterations until the chains settle, and returns any warnings.

    Where the gaps hold the extreme values, the chains start with none, and reach them by steps too small for
    a short trace to show. So those chains run to the end.
    """
    done, goal = 0, first
    while True:
        for chain in chains:
            chain.advance(goal - done)
        moving = unsettled(np.array([chain.trace for chain in chains]), surely=goal == most)
        doubts = list(_extrapolations(chains))
        if goal == most or not (moving or doubts):
            break
        done, goal = goal, min(2 * goal, most)
    if moving:
        doubts.append(
            f"The imputations of {names_of(list(chains[0].model.predictors))} that agree with the model "
            f"had not converged after {count(goal, 'iteration')}, so estimates may be biased, and intervals "
            "may not cover. Raise iterations= in impute until the estimates stop moving."
        )
    return doubts


def _extrapolations(chains: Sequence[_Chain]) -> Iterator[str]:
    """A warning for each predictor that passes its observed range far more often than chance would."""
    model = chains[0].model
    for variable in model.predictors:
        if variable.name not in model.design.columns:
            continue
        low, high = model.supports[variable].distinct[[0, -1]]
        filled = np.array([chain.values[variable][variable.absent] for chain in chains])
        beyond = ((filled < low) | (filled > high)).sum(axis=1).mean()
        by_chance = 2 * len(variable.absent) / (len(variable.present) + 1)
        if beyond > BEYOND_CHANCE * max(by_chance, 1.0):
            yield (
                f"About {beyond:.0f} of the imputed values of {variable.name} lie beyond all that were "
                "observed: its extreme values seem to be the missing ones. The fit then rests on a guess at "
                "the tails of its distribution, so intervals may not cover. Report sensitivity() beside it "
                "or, if you can, recover some of those values."
            )


@dataclass(frozen=True)
class _Model:
    """The response on a column of ones, the design's columns, and those of the `extra` variables.

    Attributes:
        smooths: What makes the model matrix of a GAM.
        columns: Those that the design reads, from a filled table.
        used: Which rows the fit has.
        response: Its variable, if that has gaps.
        predictors: For each predictor that has gaps, the variables that predict it.
        gaps: The rows to draw: those whose value the row's other columns do not determine.
    """

    outcome: Outcome
    design: Design
    smooths: Predictor | None
    columns: Mapping[str, Column]
    extra: Sequence[Variable]
    used: np.ndarray
    response: Variable | None
    predictors: Mapping[Variable, Sequence[Variable]]
    supports: Mapping[Variable, Support]
    gaps: Mapping[Variable, np.ndarray]

    @classmethod
    def of(cls, variables: Variables, fit: Fit) -> _Model | None:
        whole, informative = fit.sample.design, variables.informative()
        if RESPONSE not in whole.variables or isinstance(fit.predictor, CurvePredictor):
            return None
        design, names = whole.for_prediction(list(whole.layouts)), whole.columns_of(RESPONSE)
        if isinstance(fit, GamFit):
            design = fit.predictor.needs
        response = next((v for v in informative if v.name in names and len(v.absent)), None)
        if response and (len(names) > 1 or response.name in design.columns):
            return None
        outcome = Outcome.of(fit, response.gaps if response else np.zeros(variables.size, dtype=bool))
        if outcome is None:
            return None
        # Of variables that determine each other, those outside the model would only hold the rest in place.
        sets = [[child, *parents] for child, parents in derived_variables(informative).items()]
        tied = [v for own in sets for v in (own if any(u.name in whole.columns for u in own) else own[:1])]
        others = [v for v in informative if v.name in design.columns or not (v in tied or v.name in names)]

        def best(target: np.ndarray, among: list[Variable], room: int) -> list[Variable]:
            return [among[k] for k in strongest(target, [v.block for v in among], max(room, 0))]

        room = len(outcome.known) // ROWS_A_COLUMN - len(design.layout.names)
        incomplete = [variable for variable in others if len(variable.absent)]
        drawn = [*incomplete, response] if response else incomplete
        gaps = {variable: _undetermined(variable, sets) for variable in drawn}
        levels = whole.columns_of(*(key for key, kind in whole.kinds.items() if isinstance(kind, Factor)))
        supports = {variable: Support.of(variable, variable.name not in levels) for variable in drawn}
        if response and not (outcome.loss is None and isinstance(whole.variables[RESPONSE], Name)):
            supports[response] = Support.of(response, False)
        return cls(
            outcome,
            design,
            fit.predictor if isinstance(fit, GamFit) else None,
            fit.sample.source.collect(design.columns),
            best(outcome.y[:, None], others, room),
            ~np.isnan(fit.sample.per_row(lambda batch: np.zeros(len(batch)))),
            response,
            {v: best(v.block, [u for u in others if u is not v], len(v.present) // 2) for v in incomplete},
            supports,
            gaps,
        )


def _undetermined(variable: Variable, sets: Sequence[Sequence[Variable]]) -> np.ndarray:
    free = variable.gaps.copy()
    for own in sets:
        if variable in own and (variable is own[0] or variable.numeric == own[0].numeric):
            free &= np.any([other.gaps for other in own if other is not variable], axis=0)
    return np.flatnonzero(free)


class _Chain:
    """`values` are whole columns of the variables that it draws, and `blocks` the same as predictors.

    `trace` has the response's coefficients at each iteration.
    """

    def __init__(
        self,
        model: _Model,
        start: Mapping[Variable, np.ndarray],
        neighbours: int,
        random: np.random.Generator,
    ) -> None:
        self.model, self.neighbours, self.random = model, neighbours, random
        self.values = {variable: variable.values.copy() for variable in model.supports}
        for variable, values in self.values.items():
            values[variable.absent] = start[variable]
        self.blocks = {variable: variable.block_of(values) for variable, values in self.values.items()}
        self.trace: list[np.ndarray] = []

    def advance(self, iterations: int) -> None:
        model = self.model
        for _ in range(iterations):
            draw = model.outcome.draw(*self._features(), self.random)
            for variable in model.predictors:
                if len(rows := model.gaps[variable]):
                    self.values[variable][rows] = chosen = self._chosen(variable, rows, draw)
                    self.blocks[variable][rows] = variable.block_of(chosen)
            self.trace.append(draw.estimate.ravel())

    def finished(self) -> dict[Variable, np.ndarray]:
        """The values in each variable's gaps. A missing response tells nothing, so it is drawn only last."""
        model = self.model
        if model.response and len(rows := model.gaps[model.response]):
            self.values[model.response][rows] = self._responses(model.response, rows)
        return {variable: values[variable.absent] for variable, values in self.values.items()}

    def _block(self, variable: Variable) -> np.ndarray:
        return self.blocks.get(variable, variable.block)

    def _terms(
        self, rows: np.ndarray, trial: Mapping[Variable, np.ndarray]
    ) -> tuple[list[Matrix], np.ndarray, np.ndarray]:
        """The model matrices, offsets and places of the usable among these rows, with some values changed."""
        model = self.model
        columns = {name: column[rows] for name, column in model.columns.items()}
        for variable, values in self.values.items():
            if variable.name in columns:
                own = trial[variable] if variable in trial else values[rows]
                columns[variable.name] = model.supports[variable].column(own)
        batch = model.design.apply(Chunk(columns, 0, len(rows)))[0]
        if model.smooths:
            matrices = [model.smooths.matrix(batch)]
        else:
            matrices = [batch.plain_matrix(part) for part in model.design.layouts]
        return matrices, batch.plain_offset + np.zeros(len(batch)), batch.positions

    def _features(self) -> tuple[np.ndarray, np.ndarray]:
        """The response's predictors and offset in every row; the terms are zero where the fit has none."""
        size, used = len(self.model.used), np.flatnonzero(self.model.used)
        matrices, offset, places = self._terms(used, {})
        x, offsets = np.zeros((size, sum(matrix.width for matrix in matrices))), np.zeros(size)
        x[used[places]], offsets[used[places]] = np.hstack([m.to_array() for m in matrices]), offset
        return np.column_stack([np.ones(size), x, *map(self._block, self.model.extra)]), offsets

    def _chosen(self, variable: Variable, rows: np.ndarray, draw: Draw) -> np.ndarray:
        model, values = self.model, self.values[variable]
        x = np.column_stack([np.ones(len(values)), *map(self._block, model.predictors[variable])])
        size = int(np.clip(PROPOSALS // len(rows), LEAST_PROPOSALS, MOST_PROPOSALS))
        # With the present value among them, the choice is exact however few are proposed.
        candidates = np.column_stack(
            [values[rows], model.supports[variable].proposed(values, x, rows, size, self.random)]
        )
        loglik, used = np.zeros(candidates.shape), model.used[rows]
        if used.any():
            loglik[used] = self._loglik(variable, rows[used], candidates[used], draw)
        return candidates[np.arange(len(rows)), draw_levels(loglik, self.random)]

    def _loglik(self, variable: Variable, rows: np.ndarray, candidates: np.ndarray, draw: Draw) -> np.ndarray:
        each, values = np.repeat(rows, candidates.shape[1]), candidates.ravel()
        matrices, offset, places = self._terms(each, {variable: values})
        widths = [1, *(m.width for m in matrices), *(v.block.shape[1] for v in self.model.extra)]
        intercept, *slopes = np.split(draw.drawn, np.cumsum(widths[:-1]))
        held, moved = np.tile(intercept, (len(rows), 1)), 0.0
        for other, own in zip(self.model.extra, slopes[len(matrices) :], strict=True):
            if other is variable:
                moved = variable.block_of(values[places]) @ own
            else:
                held += self._block(other)[rows] @ own
        eta = held[places // candidates.shape[1]] + moved + offset[:, None]
        eta += sum(matrix @ own for matrix, own in zip(matrices, slopes, strict=False))
        loglik = np.full(len(each), -np.inf)
        loglik[places] = self.model.outcome.loglik(each[places], eta, draw.dispersion)
        return loglik.reshape(candidates.shape)

    def _responses(self, response: Variable, rows: np.ndarray) -> np.ndarray:
        """With normal errors, or else those of rows with like predictions."""
        (x, offset), outcome = self._features(), self.model.outcome
        draw, known = outcome.draw(x, offset, self.random), outcome.known
        wanted = x[rows] @ draw.drawn + offset[rows, None]
        if self.model.supports[response].continuous:
            return wanted[:, 0] + math.sqrt(draw.dispersion) * self.random.standard_normal(len(rows))
        if wanted.shape[1] > 1:
            examples = known[np.unique(outcome.y[known], return_index=True)[1]]
            donors = examples[draw_levels(np.column_stack([np.zeros(len(rows)), wanted]), self.random)]
        else:
            pool = x[known] @ draw.estimate[:, 0] + offset[known]
            unit = pool.std() or 1.0
            donors = known[nearest_donors(pool / unit, wanted[:, 0] / unit, self.neighbours, self.random)]
        return response.values[donors]
