"""A scikit-learn estimator behind a formula, so that it can stand beside abline's fits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from abline.data.columns import Labels
from abline.formula.design import Batch
from abline.formula.rows import new_rows
from abline.formula.sample import Sample
from abline.formula.specification import Specification
from abline.inference.retransform import inverse_of, smeared
from abline.results.errors import AblineError, require_package


def is_estimator(model: object) -> bool:
    return all(hasattr(model, method) for method in ("fit", "predict", "get_params"))


def observed(batch: Batch) -> np.ndarray:
    """The response as numbers: 1 for the second of two levels."""
    y = batch.y
    if isinstance(y, Labels) and len(y.levels) == 2:
        return y.codes.astype(float)
    if not isinstance(y, np.ndarray):
        raise AblineError(f"The response {batch.design.response} must be numeric, or have two levels.")
    return y


@dataclass(frozen=True)
class Learned:
    """A fresh copy of an estimator, fitted to the formula's model matrix less its intercept."""

    sample: Sample
    estimator: Any
    observed = staticmethod(observed)

    @classmethod
    def of(cls, specification: Specification, estimator: Any, data: Any) -> Learned:
        clone = require_package("sklearn.base", "Comparing an estimator", "sklearn").clone
        sample = Sample.learn(specification, data)
        if sample.design.offsets:
            raise AblineError("A scikit-learn estimator takes no offset. Make it a predictor instead.")
        batch, fresh = sample.collect("A scikit-learn estimator"), clone(estimator)
        if hasattr(fresh, "predict_proba") and set(np.unique(observed(batch)).tolist()) != {0, 1}:
            raise AblineError(
                f"A classifier needs a response with two levels, unlike {sample.design.response}."
            )
        # An estimator left to its own randomness would make the comparison unrepeatable.
        unseeded = [
            key for key, value in fresh.get_params().items() if key.endswith("random_state") and value is None
        ]
        fresh.set_params(**dict.fromkeys(unseeded, 0))
        fresh.fit(_features(batch), observed(batch).copy())
        return cls(sample, fresh)

    def predict(self, new: Any, original_scale: bool = False) -> np.ndarray:
        design = self.sample.design
        values = new_rows(design.for_prediction(), new).per_row(self._mean)
        if not original_scale or design.formula.response is None:
            return values
        inverse = inverse_of(design.formula.response, design.scope)
        return smeared(inverse, values, self.sample, lambda batch: observed(batch) - self._mean(batch))

    def _mean(self, batch: Batch) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(_features(batch))[:, 1]
        return np.ravel(self.estimator.predict(_features(batch)))


def _features(batch: Batch) -> np.ndarray:
    return batch.x.to_array()[:, int(batch.x.intercept) :]
