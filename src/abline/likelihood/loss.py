"""Loss: one row's part in a likelihood, as a function of its linear predictors."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from abline.formula.design import MAIN


class Outcome(NamedTuple):
    """Some rows' responses. `weights` are the user's times the `trials` of a cbind; None stands for ones."""

    y: np.ndarray
    weights: np.ndarray | None
    trials: np.ndarray | None = None

    @property
    def prior(self) -> np.ndarray | float:
        """The weights, or 1."""
        return 1.0 if self.weights is None else self.weights


class Loss(ABC):
    """The unit deviance d(y, η) = −2 log p(y | η) + c(y), and its derivatives in m linear predictors η.

    For n rows, `y` is (n,), η and the score are (m, n), and a Hessian is (m, m, n). Unless `stacked`,
    all are (n,).
    A loss knows nothing of coefficients, prior weights or solvers.
    """

    @property
    def parts(self) -> tuple[str | None, ...]:
        """For each linear predictor, the name of its model matrix, or None if it is a constant."""
        return (MAIN,)

    @property
    def stacked(self) -> bool:
        """Whether its arrays have an axis for the linear predictors, even if there is only one."""
        return len(self.parts) > 1

    @property
    def scoring_is_newton(self) -> bool:
        """Whether the weights of `scoring` are the Hessian itself."""
        return True

    @property
    def convex(self) -> bool:
        """Whether the weights of `scoring` are never negative."""
        return True

    @property
    def quadratic(self) -> bool:
        """Whether the Hessian is the same at every η."""
        return False

    @property
    def edges(self) -> tuple[float, float]:
        """The limits of the mean that a response can lie on and a finite η can reach; infinite where none."""
        return -np.inf, np.inf

    @property
    def can_separate(self) -> bool:
        """Whether a row can be fitted ever better as η goes to infinity."""
        return False

    @abstractmethod
    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """d(y, η), which is not finite where η is out of range."""

    @abstractmethod
    def scoring(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The score −½ ∂d/∂η, and the information that standard errors use: ½ ∂²d/∂η² or its expectation."""

    def score(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The score alone, for a loss whose information costs much more."""
        return self.scoring(y, eta)[0]

    def expansion(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The deviance, the score and the information at once, for a loss in which they share their work."""
        return self.deviance(y, eta), *self.scoring(y, eta)

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The Hessian ½ ∂²d/∂η², which need not be positive."""
        return self.scoring(y, eta)[1]

    def pulls(self, y: np.ndarray) -> np.ndarray:
        """If it `can_separate`: the margins a'η whose growth fits each row better.

        If `stacked` this is (margins, m, n). Otherwise it is (n,): −1 or 1, or 0 for a row whose η must stay.
        """
        raise NotImplementedError
