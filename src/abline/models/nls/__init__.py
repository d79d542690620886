"""Nonlinear least squares."""

from abline.models.nls.estimate import fit_nls, nls
from abline.models.nls.fit import NonlinearFit

__all__ = ["NonlinearFit", "fit_nls", "nls"]
