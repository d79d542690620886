"""Record: what every fit holds. The abilities and the facade are built on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, NoReturn, TypeVar, final

from abline.formula.layout import Layout
from abline.formula.sample import Sample
from abline.inference.covariance import CLASSICAL, Covariance
from abline.inference.estimates import Estimates
from abline.models import registry
from abline.models.estimation import Estimation
from abline.models.model import Member, Model
from abline.models.predictor import Predictor
from abline.results.document import Block
from abline.results.errors import AblineError
from abline.results.remark import Remark, notes_of, warnings_of
from abline.results.result import Result
from abline.results.table import Table

Able = TypeVar("Able")
Statistics = dict[str, Any]  # mostly numbers


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Record(Result):
    """
    Attributes:
        sample: The rows that were fitted.
        predictor: None if the model predicts nothing.
        covariance: The one that the user chose.
        sandwich: The estimates under it, and the remarks on it, unless it is the model's own.
        context: Remarks on where the data came from, which any refit keeps.
    """

    glance_at_once: ClassVar[bool] = False  # whether `glance` needs the rows, and is cheap beside the fit

    model: Model
    sample: Sample
    estimation: Estimation
    predictor: Predictor | None
    covariance: Covariance = CLASSICAL
    sandwich: tuple[Estimates, Sequence[Remark]] | None = None
    context: tuple[Remark, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "sample", self.sample.released())

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def dispersion(self) -> float:
        """The estimation's, unless a family finds it only when asked."""
        return self.estimation.dispersion

    def statistics(self) -> Statistics:
        """The entries of `glance` that need no pass over the data."""
        found = {"nobs": self.sample.census.used, "df_residual": self.estimation.df_residual}
        return found | self.estimation.criteria()

    def costly_statistics(self) -> Statistics:
        """The other entries of `glance`."""
        return {}

    def coefficient_table(self, level: float) -> Table:
        """`tidy`, with no notes but those on a method of the family's own."""
        return Table(self.estimates.tidy(level))

    def tables(self) -> dict[str, Table]:
        """Named blocks of results besides the coefficients, for JSON."""
        return {}

    def summary_blocks(self) -> Sequence[Block]:
        """What `print` shows between the title and the remarks."""
        return registry.piece(self.verb, "summary")(self)

    def require_rows(self, purpose: str) -> None:
        """Refuse if it has no rows, as a loaded fit has not."""

    def covariance_remarks(self) -> Sequence[Remark]:
        """What the family has to say that depends on the chosen covariance."""
        return ()

    def reported(self) -> Sequence[str]:
        """The coefficients that mean something singly, and so are plotted and compared."""
        return self.estimates.names

    @final
    @property
    def verb(self) -> str:
        return self.model.verb

    @final
    @property
    def formula(self) -> str:
        """The formula, as R would print it."""
        return self.model.text

    @final
    @property
    def omitted(self) -> list[int]:
        """The positions of the rows that `without` left out."""
        return list(self.sample.specification.omit)

    @final
    @property
    def title(self) -> str:
        return self.model.title

    @final
    @property
    def estimates(self) -> Estimates:
        """With the chosen covariance."""
        return self.sandwich[0] if self.sandwich else self.estimation.estimates

    @final
    @cached_property
    def remarks(self) -> tuple[Remark, ...]:
        of_sandwich = self.sandwich[1] if self.sandwich else ()
        own = (*self.estimation.remarks, *of_sandwich, *self.covariance_remarks())
        return (*self.sample.remarks(), *own, *self.context)

    @final
    @property
    def notes(self) -> tuple[str, ...]:
        return notes_of(self.remarks)

    @final
    @property
    def warnings(self) -> tuple[str, ...]:
        """What makes its numbers doubtful."""
        return warnings_of(self.remarks)

    @final
    def refuse(self, what: str, why: str = "") -> NoReturn:
        """The one refusal."""
        raise AblineError(f"A fit from {self.verb} has no {what}{': ' if why else ''}{why}.")

    @final
    def require(self, *members: Member) -> None:
        """Refuse what the model says that it lacks."""
        lacks = self.model.lacks
        for member in members:
            if member in lacks:
                self.refuse(member.value, lacks[member])

    @final
    def able(self, ability: type[Able]) -> Able:
        """This fit, as one that has the ability."""
        member: Member = ability.member  # type: ignore[attr-defined]
        self.require(member)
        return self if isinstance(self, ability) else self.refuse(member.value)

    @final
    def term_layout(self, purpose: str) -> Layout:
        """The terms of its formula."""
        self.require(Member.COEFFICIENTS)
        if why := self.model.lacks.get(Member.TERMS):
            self.refuse(purpose, why)
        return self.sample.design.layout

    @final
    def intercepts(self) -> list[int]:
        """The places of the intercept or, in a model of several outcomes, of each."""
        has_one = self.sample.design.layout.intercept and Member.TERMS not in self.model.lacks
        return self.estimates.of_columns([0]) if has_one else []
