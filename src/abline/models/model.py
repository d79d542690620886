"""Model: the options of a call, and how to fit them to some rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar

from abline.data.open import open_source
from abline.data.source import Source
from abline.formula.design import FREQUENCY, WEIGHTS
from abline.formula.parser import parse_formula
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.formula.syntax import Formula, Name, Node
from abline.formula.update import updated
from abline.inference.covariance import Covariance, Vcov
from abline.results.waiting import long

if TYPE_CHECKING:
    from abline.models.fit import Fit

F = TypeVar("F", bound="Fit")
Functions: TypeAlias = Mapping[str, Callable[..., Any]]


SHARED_OPTIONS = ("weights", "frequency", "contrasts", "functions")


class Member(Enum):
    """What a fit may lack, as its refusal names it."""

    COEFFICIENTS = "coefficients"
    STANDARD_ERRORS = "standard errors or tests"
    TERMS = "terms"
    PREDICTIONS = "predictions or residuals of one response"
    INTERVALS = "intervals"
    PREDICTION_INTERVALS = "prediction intervals"
    SLOPES = "slopes"
    ORIGINAL_SCALE = "predictions on the original scale"
    SCORES = "scores for single rows, which robust covariances need"
    ROW_STATISTICS = "table of rows"
    DELETION = "deletion statistics"
    INFLATION = "variance inflation factors"
    RECODING = "Type III tests"
    NESTING = "test against another fit"
    BOOTSTRAP = "bootstrap"
    SENSITIVITY = "sensitivity table"


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC, Generic[F]):
    """A subclass has a field for each argument of its function, but for the data and the covariance.

    It checks them in `__post_init__`, so that `update` and every mend are checked too.

    Attributes:
        verb, kind: Its name in the registry, and in a title.
        roles: The options that name a column or give an array, and their keys in a Batch.
        cluster_kind: For two-way clusters. As in `vcovCL`, only least squares adjusts for its coefficients.
        many_passes: Whether a table in memory should be evaluated once and held while it is fitted.
    """

    verb: ClassVar[str]
    kind: ClassVar[str]
    roles: ClassVar[Mapping[str, str]] = {"weights": WEIGHTS, "frequency": FREQUENCY}
    cluster_kind: ClassVar[str] = "HC0"
    many_passes: ClassVar[bool] = False

    formula: str
    weights: object = None
    frequency: object = None
    contrasts: Mapping[str, str] | None = None
    functions: Functions | None = None

    @abstractmethod
    def fit(self, sample: Sample, start: F | None = None) -> F:
        """Fit these rows, raising no warning. `start`, a fit of this model to like rows, only saves time."""

    @classmethod
    def of_sample(cls, sample: Sample) -> Self:
        """With a sample's formula, weights and the like, and its own defaults."""
        shared = {name: getattr(sample.specification, name) for name in SHARED_OPTIONS}
        return cls(formula=str(sample.design.formula), **shared)

    @cached_property
    def parsed(self) -> Formula:
        return parse_formula(self.formula)

    @property
    def text(self) -> str:
        """The formula, as R would print it."""
        return str(self.parsed)

    @property
    def title(self) -> str:
        return f"{self.kind}: {self.text}"

    @property
    def lacks(self) -> Mapping[Member, str]:
        """What its fits do not have, and why."""
        return {}

    def specification(self, source: Source) -> Specification:
        """What it asks of the data. The weights, frequencies, contrasts and functions are added to this."""
        return Specification(self.parsed)

    def learn(self, source: Source, omit: tuple[int, ...] = ()) -> Sample:
        return Sample.learn(self.whole_specification(source, omit), source, hold=self.many_passes)

    def edited(self, formula: str) -> str:
        """A new formula, in which a dot stands for what was there."""
        return str(updated(self.parsed, parse_formula(formula)))

    def with_fixed_terms(self, plain: str) -> str | None:
        """Its formula with these ordinary terms in place of its own. None if other parts would be lost."""
        return plain

    def whole_specification(self, source: Source, omit: tuple[int, ...]) -> Specification:
        shared = {name: getattr(self, name) for name in SHARED_OPTIONS}
        given = {name: value for name, value in shared.items() if value is not None}
        specification = self.specification(source)
        return replace(specification, **given, omit=omit) if given or omit else specification

    def changed(self, formula: str | None, options: Mapping[str, Any]) -> Self:
        """With other options, or a formula as `edited` reads it."""
        return replace(self, formula=self.formula if formula is None else self.edited(formula), **options)

    @long("Fitting")
    def fit_to(self, source: Source, omit: tuple[int, ...] = ()) -> F:
        """Learn the sample and fit it."""
        sample = self.learn(source, omit)
        return self.bound_to(sample).fit(sample)

    @classmethod
    @long("Fitting")
    def call(
        cls,
        data: object,
        vcov: Vcov | None = None,
        cluster: object = None,
        lags: int | None = None,
        **options: Any,
    ) -> F:
        """A call of the model's function, which passes on its `locals()`."""
        time = None if "time" in cls.roles else options.pop("time", None)  # that of gls is the model's
        model, covariance = cls(**options), Covariance.of(vcov, cluster, lags, time)
        return model.fit_to(open_source(data)).under(covariance).announced()

    def bound_to(self, sample: Sample) -> Self:
        """With each array replaced by the name of its copy in the sample's source."""
        given = {name: getattr(self, name) for name in self.roles}
        arrays = [name for name, value in given.items() if not isinstance(value, str | Node | None)]
        return replace(self, **{name: Name(self.roles[name]) for name in arrays}) if arrays else self  # type: ignore[arg-type]

    def options(self) -> dict[str, object]:
        """The options that differ from their defaults."""
        values = ((field, getattr(self, field.name)) for field in fields(self) if field.name != "formula")
        return {
            field.name: value
            for field, value in values
            if not (isinstance(value, str | int | float | None) and value == field.default)
        }
