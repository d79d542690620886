"""A table of effects, which knows how many rows are behind it."""

from abline.results.table import Table


class EffectsTable(Table):
    """Slopes, means or comparisons, from a fit to `nobs` rows."""

    nobs: int
