import numpy as np
import pytest
from support import assert_close

import abline as ab

AGE = np.tile(np.arange(1.0, 7), 4)
DATA = {"age": AGE, "tree": np.repeat([1, 2, 3, 4], 6), "y": 3 * AGE + np.sin(np.arange(24))}
DATA |= {"plot": [f"p{k}" for k in DATA["tree"]], "young": AGE < 2, "old": (AGE > 5).astype(int)}


@pytest.mark.parametrize("bar", ["1 | tree", "1 | plot", "a | tree", "age | tree", "0 + age || old"])
def test_a_random_effect_is_not_read_as_a_number(bar):
    with pytest.raises(ab.AblineError, match="looks like a random effect.*random='a [|] "):
        ab.nls(f"y ~ (a + ({bar})) * age", DATA, start={"a": 1})


@pytest.mark.parametrize("either", ["age < 2 | age > 5", "young | old"])
def test_conditions_may_be_joined(either):
    fit = ab.nls(f"y ~ a * age + b * ({either})", DATA, start={"a": 1, "b": 0})
    assert_close(fit.coef, ab.lm("y ~ 0 + age + as.numeric(young | old)", DATA).coef, rtol=1e-7)
