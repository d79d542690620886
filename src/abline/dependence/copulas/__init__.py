"""Bivariate copulas: distributions on the unit square with uniform margins."""

from abline.dependence.copulas.archimedean import Clayton, Frank, Gumbel, Joe
from abline.dependence.copulas.base import Copula, Independence, Rotated
from abline.dependence.copulas.elliptical import Gaussian, Student
from abline.dependence.copulas.generated import Archimedean
from abline.dependence.copulas.mixture import GaussianMixture

__all__ = [
    "Archimedean",
    "Clayton",
    "Copula",
    "Frank",
    "Gaussian",
    "GaussianMixture",
    "Gumbel",
    "Independence",
    "Joe",
    "Rotated",
    "Student",
]
