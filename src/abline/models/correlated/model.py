"""What the models of correlated rows share."""

from collections.abc import Sequence
from dataclasses import dataclass

from abline.inference.estimates import Estimates
from abline.models.estimation import Estimation, Likelihood
from abline.models.model import F, Model
from abline.results.errors import require_choice
from abline.results.remark import Remark


@dataclass(frozen=True, eq=False, kw_only=True)
class CorrelatedModel(Model[F]):
    reml: bool = True

    def __post_init__(self) -> None:
        require_choice("reml", self.reml, (True, False))

    @property
    def title(self) -> str:
        return f"{self.kind} by {'REML' if self.reml else 'maximum likelihood'}: {self.text}"


def correlated_estimation(
    estimates: Estimates, df: int, remarks: Sequence[Remark], sigma: float, likelihood: Likelihood
) -> Estimation:
    return Estimation(
        estimates, df, tuple(remarks), sigma**2, -2 * likelihood.loglik, likelihood, "likelihood"
    )
