"""Which parameters vary between which groups, and the groups' effects once they are estimated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from abline.formula.parser import parse_expression
from abline.formula.syntax import Chain, Group, Name, Node
from abline.models.correlated.groups import Groups
from abline.results.errors import AblineError, suggestion
from abline.results.table import Table

MOST_RANDOM = 6
NODES = {1: 15, 2: 9, 3: 5}  # for each dimension of a quadrature; 3 if there are more


@dataclass(frozen=True)
class RandomPart:
    """`a + b | g`, or `a + b || g` for effects that are not correlated."""

    names: tuple[str, ...]
    grouping: Node
    correlated: bool

    @classmethod
    def parse(cls, text: object) -> RandomPart:
        node = parse_expression(text.strip().removeprefix("~")) if isinstance(text, str) else None
        while isinstance(node, Group):
            node = node.inner
        if not (isinstance(node, Chain) and node.operators in (("|",), ("||",))):
            raise AblineError(
                f"random must name parameters and one grouping, as in 'a + b | g', not {text!r}."
            )
        left, grouping = node.operands
        if isinstance(grouping, Chain) and set(grouping.operators) != {":"}:
            raise AblineError(
                f"nls takes one level of groups, so it cannot fit {grouping.text}. Name a column, or a:b for "
                "the combinations of two."
            )
        effects = _operands(left, "+")
        if not all(isinstance(effect, Name) for effect in effects):
            raise AblineError(
                f"A curve has no intercept or slopes, so random cannot have {left.text}. Name the parameters "
                f"that vary, as in 'a + b | {grouping.text}'."
            )
        names = tuple(dict.fromkeys(effect.names[0] for effect in effects))
        if len(names) > MOST_RANDOM:
            raise AblineError(f"random has {len(names)} parameters, beyond the limit of {MOST_RANDOM}.")
        return cls(names, grouping, node.operators == ("|",))

    @property
    def roles(self) -> dict[str, Node]:
        return {f"(group {node.text})": node for node in _operands(self.grouping, ":")}

    @property
    def free(self) -> np.ndarray:
        """Which entries of the covariance's root are estimated."""
        size = len(self.names)
        return np.tri(size, dtype=bool) if self.correlated else np.eye(size, dtype=bool)

    def __str__(self) -> str:
        names = " + ".join(Name(name).text for name in self.names)
        return f"{names} {'|' if self.correlated else '||'} {self.grouping.text}"

    def places(self, parameters: Sequence[str]) -> list[int]:
        for name in self.names:
            if name not in parameters:
                hint = suggestion(name, parameters, "parameters")
                raise AblineError(f"random has {name!r}, which is no parameter of the curve. {hint}")
        return [list(parameters).index(name) for name in self.names]


def _operands(node: Node, operator: str) -> tuple[Node, ...]:
    return node.operands if isinstance(node, Chain) and set(node.operators) == {operator} else (node,)


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """For G groups, p parameters and q random ones.

    Attributes:
        places: Of the random parameters among all.
        root: Of the effects' covariance, (q, q).
        modes: (G, q).
        covariances: Of each group's effects, given the data and the estimates: (G, q, q).
        slopes: How far each mode falls as β rises: (G, q, p).
        rank: Of the effects' covariance.
    """

    part: RandomPart
    groups: Groups
    places: list[int]
    sigma: float
    root: np.ndarray
    modes: np.ndarray
    covariances: np.ndarray
    slopes: np.ndarray
    rank: int
    residual_df: float

    @property
    def sd(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=1)

    @property
    def singular(self) -> bool:
        return self.rank < len(self.places)

    @cached_property
    def quadrature(self) -> tuple[np.ndarray, np.ndarray]:
        """Gauss–Hermite weights and effects, for a mean over all groups."""
        points, shares = np.polynomial.hermite_e.hermegauss(NODES.get(self.rank, 3))
        axes, sizes, _ = np.linalg.svd(self.root / np.where(self.sd > 0, self.sd, 1.0)[:, None])
        root, shares = (self.sd[:, None] * axes * sizes)[:, : self.rank], shares / shares.sum()
        grid = np.array(list(product(range(len(points)), repeat=self.rank)), dtype=int)
        return shares[grid].prod(axis=1), points[grid] @ root.T

    @property
    def correlations(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.clip(self.root @ self.root.T / np.outer(self.sd, self.sd), -1, 1)

    def table(self) -> Table:
        size, sd = len(self.places), self.sd
        shown = np.where(np.tril(self.part.free, -1), self.correlations, np.nan)
        columns = {
            "group": [*[self.groups.name] * size, "Residual"],
            "term": [*self.part.names, ""],
            "sd": np.append(sd, self.sigma),
        }
        for place in range(size - 1 if self.part.correlated and size > 1 else 1):
            columns[f"corr{place + 1}" if place else "corr"] = np.append(shown[:, place], np.nan)
        return Table(columns, blank="")
