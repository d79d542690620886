"""The covariances that a user can choose. Each acts on a fit's scores, and knows nothing of its family."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, TypeAlias, get_args

from abline.data.columns import Labels, Numbers
from abline.data.convert import to_column
from abline.data.source import Source
from abline.formula.sample import Sample
from abline.inference import sandwich
from abline.inference.clustered import Clusters, clustered
from abline.inference.estimates import Estimates
from abline.inference.sandwich import Sandwiched
from abline.inference.serial import Time, serial
from abline.inference.working import ScoresOf
from abline.results.errors import AblineError, require_choice

Vcov: TypeAlias = Literal["classical", "HC0", "HC1", "HC2", "HC3", "CR2", "HAC"]


@dataclass(frozen=True)
class Covariance:
    """
    Attributes:
        robust: Whether it is a sandwich, which holds when the model's variances are wrong.
        dependent_rows: Whether it holds when rows are correlated, too.
    """

    robust: ClassVar[bool] = True
    dependent_rows: ClassVar[bool] = False

    @staticmethod
    def of(
        vcov: Vcov | None = None, cluster: object = None, lags: int | None = None, time: object = None
    ) -> Covariance:
        """From the arguments of a call. With any of the others, the default `classical` gives way."""
        if vcov is not None:
            require_choice("vcov", vcov, get_args(Vcov))
        kind = None if vcov == "classical" else vcov
        of_series = "lags" if lags is not None else "time" if time is not None else ""
        if cluster is not None:
            if of_series:
                raise AblineError(
                    f"cluster and {of_series} belong to different covariances. Give one of them."
                )
            require_choice("With cluster, vcov", kind or "CR2", ("CR2", "HC0", "HC1"))
            return Cluster(cluster, kind)  # type: ignore[arg-type]
        if kind == "CR2":
            raise AblineError("CR2 is for clusters. Give cluster= too, or use HC2 for independent rows.")
        if of_series:
            require_choice(f"With {of_series}, vcov", kind or "HAC", ("HAC",))
        if kind == "HAC" or of_series:
            return HAC(lags, time)  # type: ignore[arg-type]
        return CLASSICAL if kind is None else HC(kind)

    @property
    def name(self) -> str:
        """What stands before "standard errors"."""
        raise NotImplementedError

    def arguments(self) -> dict[str, object]:
        """Those of `with_vcov` that give it."""
        raise NotImplementedError

    def settled(self, source: Source, cluster_kind: str) -> Covariance:
        """With the family's defaults filled in, and in a form that the user's later changes cannot reach."""
        return self

    def apply(self, estimates: Estimates, sample: Sample, scores: ScoresOf) -> Sandwiched:
        """The estimates with this covariance in place of the model's own, and any remarks on it."""
        raise NotImplementedError


@dataclass(frozen=True)
class Classical(Covariance):
    """The model's own."""

    robust: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return "classical"

    def arguments(self) -> dict[str, object]:
        return {"vcov": "classical"}

    def apply(self, estimates: Estimates, sample: Sample, scores: ScoresOf) -> Sandwiched:
        return estimates, []


@dataclass(frozen=True)
class HC(Covariance):
    """For independent rows of unequal variance."""

    kind: str

    @property
    def name(self) -> str:
        return self.kind

    def arguments(self) -> dict[str, object]:
        return {"vcov": self.kind}

    def apply(self, estimates: Estimates, sample: Sample, scores: ScoresOf) -> Sandwiched:
        return sandwich.heteroscedastic(estimates, sample, scores, self.kind)


@dataclass(frozen=True)
class Cluster(Covariance):
    """For any correlation within groups of rows. Without a `kind`, CR2, or for two ways the family's."""

    dependent_rows: ClassVar[bool] = True

    by: Clusters
    kind: str | None = None

    @property
    def name(self) -> str:
        return "clustered"

    def arguments(self) -> dict[str, object]:
        return {"vcov": self.kind, "cluster": self.by}

    def settled(self, source: Source, cluster_kind: str) -> Cluster:
        by = kept(self.by, source)
        if isinstance(by, tuple) and self.kind == "CR2":
            raise AblineError("CR2 is for clusters of one kind. With two, leave vcov out or give HC0 or HC1.")
        return replace(self, by=by, kind=self.kind or (cluster_kind if isinstance(by, tuple) else "CR2"))

    def apply(self, estimates: Estimates, sample: Sample, scores: ScoresOf) -> Sandwiched:
        return clustered(estimates, sample, scores, self.by, self.kind or "CR2")


@dataclass(frozen=True)
class HAC(Covariance):
    """For a series: Newey and West's with `lags`, and otherwise one with better coverage."""

    dependent_rows: ClassVar[bool] = True

    lags: int | None = None
    time: Time | None = None

    @property
    def name(self) -> str:
        return "HAC" if self.lags is None else "Newey–West"

    def arguments(self) -> dict[str, object]:
        return {"vcov": "HAC", "lags": self.lags, "time": self.time}

    def settled(self, source: Source, cluster_kind: str) -> HAC:
        if isinstance(self.time, str | Numbers | Labels | None):
            return self
        source.require_aligned(self.time, "time")
        return replace(self, time=deepcopy(to_column(self.time, "time")))

    def apply(self, estimates: Estimates, sample: Sample, scores: ScoresOf) -> Sandwiched:
        return serial(estimates, sample, scores, self.lags, self.time)


CLASSICAL = Classical()


def kept(cluster: object, source: Source) -> Clusters:
    """A column's name, those of two, or a copy of an array that lines up with the source's rows."""
    if isinstance(cluster, str):
        return cluster
    if isinstance(cluster, list | tuple) and cluster and all(isinstance(name, str) for name in cluster):
        names = list(dict.fromkeys(cluster))
        if len(cluster) <= 2:
            return names[0] if len(names) == 1 else (names[0], names[1])
        if len(names) == len(cluster) and set(names) <= set(source.names):
            raise AblineError(f"cluster names {len(names)} columns, but it takes one or two.")
    source.require_aligned(cluster, "cluster")
    return to_column(cluster, "cluster").as_labels()
