"""Files that were saved once must load for ever. If one fails, mend the reader, and never the file.

The answers are those of the fits that were saved. Only a better method for an interval may change one.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from saved_cases import CASES, FUNCTIONS, NEW

import abline as ab

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")
HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "answers.json").read_bytes())


def test_every_case_has_a_file():
    assert set(CASES) <= {Path(name).stem for name in ANSWERS}


@pytest.mark.parametrize("name", ANSWERS)
def test_it_gives_the_answers_of_the_saved_fit(name):
    wanted, fit = ANSWERS[name], ab.load(HERE / name, functions=FUNCTIONS)
    assert json.loads((HERE / name).read_bytes())["sha256"] == wanted["sha256"]
    assert fit.formula.split()[-1] in repr(fit)
    np.testing.assert_allclose(fit.predict(NEW), wanted["predict"], rtol=1e-7)
    for kind in wanted.keys() & {"confidence", "prediction"}:
        np.testing.assert_allclose(fit.interval(NEW, kind)["upper"], wanted[kind], rtol=1e-6)


@pytest.mark.parametrize("name", ["lm_absorbed_withheld", "mixed_withheld"])
def test_a_withheld_group_has_no_interval(name):
    upper = ab.load(HERE / "version_1" / f"{name}.json").interval(NEW)["upper"]
    assert np.isnan(upper).tolist() == [True, False]


def test_weak_instruments_keep_their_unbounded_interval():
    tidy = ab.load(HERE / "version_1" / "iv_weak.json").tidy()
    assert (tidy["conf_low"][1], tidy["conf_high"][1]) == (-np.inf, np.inf)
