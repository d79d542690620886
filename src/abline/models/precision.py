"""For estimators that keep their rows between passes, where least squares cannot ask for more digits."""

from abline.formula.sample import Sample
from abline.numerics.solution import Basis


def wants_precise_columns(sample: Sample, *bases: Basis) -> bool:
    """Whether to fit again to `sample.precisely()`, as the rounding of powers and products may have told."""
    if sample.precisely() is sample:
        return False
    derived = any(len(atoms) > 1 for layout in sample.design.layouts.values() for atoms in layout.monomials)
    return any(basis.precise or (derived and basis.aliases) for basis in bases)
