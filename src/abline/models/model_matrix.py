"""A fit's model matrix, as a table."""

from abline.formula.design import Batch
from abline.models.abilities import Parts
from abline.models.record import Record
from abline.numerics.matrix import Matrix
from abline.results.table import Table


def model_matrix(fit: Record) -> Table:
    layout, predictor, names = fit.term_layout("model matrix"), fit.predictor, fit.estimates.names
    if isinstance(fit, Parts):
        fit.refuse("model matrix", "each of the fits that it is made of has its own")
    # A GAM adds its splines. Models of several linear predictors share the formula's columns among them.
    has_splines = fit.estimates.owners is None and names != layout.names == names[: len(layout.names)]

    def matrix(batch: Batch) -> Matrix:
        if predictor and has_splines:
            return predictor.matrix(batch)
        return layout.matrix(batch.values, len(batch), False)  # `batch.x` is net of any absorbed effects

    values = fit.sample.per_row(lambda batch: matrix(batch).to_array())
    names = names[: values.shape[1]] if has_splines else layout.names
    return Table(dict(zip(names, values.T, strict=True)), index=fit.sample.source.index())
