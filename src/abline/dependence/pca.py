"""Principal components."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from abline.dependence.cor import require_few_enough
from abline.dependence.numeric_table import numeric_table
from abline.numerics.missing_codes import code_remarks
from abline.results.chart import Axis, Chart, Line, Mark, Panel, Points
from abline.results.document import Document, Page, Section, remarks
from abline.results.errors import AblineError, require_choice, warn
from abline.results.result import Result
from abline.results.table import Table
from abline.results.waiting import long
from abline.results.wording import count, listing

COMPONENTS_PRINTED, LOADINGS_PRINTED = 12, 6
MOST_ARROWS, MOST_NAMED = 20, 60
DOMINANT = 0.9  # the share of the total variance at which one unscaled column is the first component


@long("Finding the components")
def pca(data: Any, scale: bool = True, *, columns: Sequence[str] | None = None) -> "Components":
    """Find the principal components of the numeric columns, as R's `prcomp`, from the complete rows.

    Args:
        data: A table, a dict of columns, a matrix, or a path.
        scale: Give every column unit variance first. Turn it off only if all are in one unit.
        columns: The columns to use. The default is all the numeric ones.
    """
    require_choice("scale", scale, (True, False))
    table = numeric_table(data, columns, least=2, purpose="Principal components analysis")
    require_few_enough(table.names)
    names, notes, gaps = np.array(table.names, dtype=object), list(table.notes), np.isnan(table.values)
    complete = ~gaps.any(axis=1)
    where = listing(f"{name} in {n:,}" for name, n in zip(names, gaps.sum(axis=0), strict=True) if n)
    if complete.sum() < 2:
        mend = f" Values are missing ({where}): choose fewer columns with columns=." if where else ""
        raise AblineError(f"Principal components need 2 complete rows, not {complete.sum()}.{mend}")
    if where:
        notes.append(f"{(~complete).sum():,} of {count(len(gaps), 'row')} left out as missing ({where}).")
    varies = np.ptp(table.values[complete], axis=0) > 0
    if not varies.any():
        raise AblineError(f"There are no principal components: {listing(names)} are all constant.")
    values = table.values
    if scale and not varies.all():
        notes.append(f"Left out as constant: {listing(names[~varies])}.")
        names, values = names[varies], np.where(complete[:, None], values[:, varies], np.nan)
    axes, warnings = PrincipalAxes.of(values[complete], scale), code_remarks(list(names), values.T)
    shares = np.square(axes.loadings) @ axes.share
    if not scale and shares.max() > DOMINANT:
        notes.append(
            f"{names[shares.argmax()]} has {shares.max():.1%} of the variance, so the first component is "
            "little else. If the columns are in different units, scale them."
        )
    warn(*warnings)
    labels = table.source.row_labels(range(len(values))) if len(values) <= MOST_NAMED else None
    scores, index = axes.scores(values), table.source.index()
    return Components(tuple(names), axes, scores, scale, index, labels, tuple(notes), tuple(warnings))


@dataclass(frozen=True, eq=False)
class PrincipalAxes:
    """The singular value decomposition of centred columns. Each axis has its largest loading positive."""

    centre: np.ndarray
    scale: np.ndarray
    sd: np.ndarray
    loadings: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, scale: bool) -> "PrincipalAxes":
        span = np.ptp(x, axis=0)
        unit = span if scale else np.full(len(span), span.max() or 1.0)
        z = (x - x[0]) / unit  # so that no offset costs digits, and no square overflows
        shift = z.mean(axis=0)
        z -= shift
        spread = z.std(axis=0, ddof=1) if scale else 1 / unit
        # The triangle has the same axes, and spares the left singular vectors of a long table.
        _, singular, axes = np.linalg.svd(np.linalg.qr(z / spread, mode="r"), full_matrices=False)
        singular[singular < 1e-15 * max(x.shape) ** 0.5 * singular[0]] = 0.0
        signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).round(12).argmax(axis=1)])
        divisors = unit * spread if scale else np.ones(len(span))
        return cls(x[0] + shift * unit, divisors, singular / np.sqrt(len(x) - 1), axes.T * signs)

    @property
    def share(self) -> np.ndarray:
        variances = np.square(self.sd / self.sd[0])
        return variances / variances.sum()

    def scores(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) / self.scale @ self.loadings

    def axis(self, k: int, limits: tuple[float, float] | None = None) -> Axis:
        return Axis(f"PC{k + 1} ({self.share[k]:.0%} of the variance)", limits=limits)


@dataclass(frozen=True, eq=False, repr=False)
class Components(Result):
    """Principal components, the largest first.

    Attributes:
        names: The variables, in the order of the rows of `loadings`.
        scores: Rows × components, with NaN for a row that was left out.
    """

    names: tuple[str, ...]
    axes: PrincipalAxes
    scores: np.ndarray
    scaled: bool
    index: Any
    labels: Sequence[str] | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def sd(self) -> np.ndarray:
        """The standard deviation of each component."""
        return self.axes.sd.copy()

    @property
    def share(self) -> np.ndarray:
        """Each component's share of the total variance."""
        return self.axes.share

    @property
    def loadings(self) -> np.ndarray:
        """Variables × components. Each column has length 1, and its largest entry is positive."""
        return self.axes.loadings.copy()

    def tidy(self) -> Table:
        """A row a component: `component sd share cumulative`."""
        return self._importance(len(self.sd))

    def augment(self) -> Table:
        """The scores as a table, `PC1 PC2 ...`, with a row for each row of the data."""
        return Table(_by_component(self.scores), index=self.index)

    def predict(self, new: Any) -> np.ndarray:
        """The scores of new rows, centred and scaled as the data was."""
        return self.axes.scores(numeric_table(new, self.names, purpose="Scoring").values)

    def main_table(self) -> Table:
        return Table({"variable": self.names, **_by_component(self.loadings)})

    def to_dict(self) -> dict[str, Any]:
        tables = {"components": self.tidy().to_dict(), "loadings": self.main_table().to_dict()}
        return tables | {"notes": [*self.notes, *self.warnings]}

    def document(self) -> Document:
        size, rows = len(self.sd), int(np.isfinite(self.scores[:, 0]).sum())
        loadings = Table(
            {"variable": self.names, **_by_component(self.loadings[:, :LOADINGS_PRINTED])},
            title="Loadings" if size <= LOADINGS_PRINTED else f"Loadings of the first {LOADINGS_PRINTED}",
            decimals=3,
        )
        variables = count(len(self.names), "standardised variable" if self.scaled else "unscaled variable")
        blocks = [self._importance(COMPONENTS_PRINTED), loadings, *remarks(self.notes, self.warnings)]
        return Document(f"Principal components of {variables} in {count(rows, 'row')}", blocks)

    def chart(self, kind: Literal["scree", "biplot"] = "scree", components: Sequence[int] = (1, 2)) -> Chart:
        """The scree plot, or the biplot of two `components`, numbered from 1."""
        require_choice("kind", kind, ("scree", "biplot"))
        if kind == "scree":
            return self._scree()
        varying = range(1, np.count_nonzero(self.sd) + 1)
        if len(varying) < 2:
            raise AblineError("A biplot needs two components that vary, and there is only one.")
        if np.shape(components) != (2,) or len(set(components) & set(varying)) < 2:
            raise AblineError(f"components must be two numbers from 1 to {len(varying)}, not {components!r}.")
        return self._biplot([int(k) - 1 for k in components])

    def page(self) -> Page:
        document = self.document()
        charts = [self.chart(), self.chart("biplot")] if np.count_nonzero(self.sd) > 1 else [self.chart()]
        return Page(document.title, [Section("", [*document.blocks, *charts])])

    def _importance(self, most: int) -> Table:
        columns = {"component": np.array(list(_by_component(self.sd[None]))), "sd": self.sd}
        columns |= {"share": self.share, "cumulative": self.share.cumsum()}
        title = f"The first {most} of {len(self.sd):,}" if most < len(self.sd) else ""
        return Table({name: column[:most] for name, column in columns.items()}, title=title)

    def _scree(self) -> Chart:
        y = 100 * self.share[:30]
        x = np.arange(1, len(y) + 1)
        marks: list[Mark] = [
            Line(x, y.cumsum(), "muted", "Cumulative", dashed=True, width=0.7),
            Line(x, y, 0, width=0.7),
            Points(x, y, 0, "Each component"),
        ]
        ticks = {float(place): str(place) for place in x[:: len(x) // 21 + 1]}
        return Chart(
            [Panel(marks, Axis("Component", ticks), Axis("Share of the variance, %", limits=(-2, 102)))],
            "Scree plot",
            "Components after the bend add little. ab.n_factors tests how many exceed chance.",
        )

    def _biplot(self, pair: list[int]) -> Chart:
        """Gabriel's biplot with scores of unit variance, so that the arrows show the covariances."""
        points, tips = self.scores[:, pair] / self.sd[pair], self.loadings[:, pair] * self.sd[pair]
        lengths = np.hypot(*tips.T)
        shown = np.argsort(-lengths, kind="stable")[:MOST_ARROWS]
        tips = tips[shown] * (0.9 * np.nanquantile(np.hypot(*points.T), 0.99) / lengths.max())
        marks: list[Mark] = [Points(points[:, 0], points[:, 1], names=dict(enumerate(self.labels or ())))]
        names = {place: self.names[k] for place, k in enumerate(shown) if tips[place].any()}
        marks += [Line([0, x], [0, y], width=0.6, arrows="end") for x, y in tips[list(names)]]
        marks.append(Points(tips[:, 0], tips[:, 1], "alert", names=names, size=0.0, tips=True))
        # With room for the names beyond the arrows.
        room = np.array([np.clip(0.13 * max(map(len, names.values())), 0.9, 2.5), 0.3])
        low = np.minimum(np.nanmin(points, axis=0) - 0.2, tips.min(axis=0) - room)
        high = np.maximum(np.nanmax(points, axis=0) + 0.2, tips.max(axis=0) + room)
        across, up = (self.axes.axis(k, (a, b)) for k, a, b in zip(pair, low, high, strict=True))
        title = "Biplot"
        if len(shown) < len(lengths):
            title += f", with the {len(shown)} longest of {len(lengths):,} arrows"
        return Chart(
            [Panel(marks, across, up, equal=True)],
            title,
            "A point is a row, with its scores standardised, and is high in the variables whose arrows point "
            "its way. Long arrows at a small angle are correlated variables. Their scale is arbitrary.",
            panel_size=(6.4, 6.0),
        )


def _by_component(matrix: np.ndarray) -> Mapping[str, np.ndarray]:
    return {f"PC{k + 1}": column for k, column in enumerate(matrix.T)}
