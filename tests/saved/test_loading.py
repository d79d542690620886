"""Files that are not as they were saved are refused clearly, and saving destroys nothing."""

import copy
import json
import random

import numpy as np
import pytest
from saved_cases import FUNCTIONS, fit_of, table

import abline as ab
from abline.saved.envelope import MOST_BYTES, sealed
from abline.saved.smearing import gauss_rule

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


@pytest.fixture
def path(tmp_path):
    return fit_of("lm").save(tmp_path / "m.json")


def refused(path, content, why):
    path.write_bytes(content)
    with pytest.raises(ab.AblineError, match=why):
        ab.load(path)


def test_a_truncated_file(path):
    whole = path.read_bytes()
    for end in range(0, len(whole) - 1, 97):
        refused(path, whole[:end], "cut short")


def test_an_edited_file(path):
    refused(
        path, path.read_bytes().replace(b'"contrast": "sum"', b'"contrast": "helmert"'), "has been changed"
    )


def test_a_newer_file(path):
    refused(path, path.read_bytes().replace(b'"version": 1', b'"version": 2'), "Upgrade abline")


def test_an_oversized_file(path):
    with path.open("r+b") as file:
        file.truncate(MOST_BYTES + 1)
    with pytest.raises(ab.AblineError, match="limit of 256 MB"):
        ab.load(path)


def test_other_files(path):
    refused(path, fit_of("lm").to_json().encode(), "not a saved model")
    refused(path, b'{"format": "abline model", "content": ' + b"[" * 200_000, "damaged")
    for other in (path.parent, path.parent / "none.json"):
        with pytest.raises(ab.AblineError, match="Cannot read"):
            ab.load(other)


def test_line_ends_and_indentation_do_not_matter(path):
    text = json.dumps(json.loads(path.read_bytes()), indent=4).replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    assert repr(ab.load(path)) == repr(fit_of("lm"))


def test_the_test_predictions_notice_a_moved_knot(path):
    content = json.loads(path.read_bytes())["content"]
    content["model"]["design"]["state"]["learned"]["ns(x, df = 3)"]["knots"][0] += 0.01
    refused(path, sealed(content), "does not give the test predictions")


def test_an_expression_is_not_code(path):
    content = json.loads(path.read_bytes())["content"]
    content["model"]["design"]["variables"]["scale(w)"] = "eval('1 + 1')"
    refused(path, sealed(content), "Unknown function 'eval'")


def test_functions_are_asked_for_by_name_and_tested(tmp_path):
    path = fit_of("lm_functions").save(tmp_path / "m.json")
    with pytest.raises(ab.AblineError, match=r"functions=\{'cube'"):
        ab.load(path)
    with pytest.raises(ab.AblineError, match="Is cube in functions= the same"):
        ab.load(path, functions={"cube": np.square})


def test_only_a_saved_model_is_replaced(path):
    assert ab.load(fit_of("iv").save(path)).verb == "iv"
    table().head().to_json(path, date_format="iso")
    before = path.read_bytes()
    with pytest.raises(ab.AblineError, match="left alone"):
        fit_of("lm").save(path)
    assert path.read_bytes() == before


def test_the_size_does_not_grow_with_the_rows(tmp_path):
    x = np.arange(20_000.0)
    data = {"x": x, "y": 2 + np.sin(x), "g": x // 2}
    assert ab.lm("log(y) ~ x", data, cluster="g").save(tmp_path / "m.json").stat().st_size < 12_000


def test_gauss_rule_keeps_the_moments():
    values = np.random.default_rng(0).gamma(2, size=200) - 2
    nodes, weights = gauss_rule(values, np.full(200, 1 / 200), 4)
    powers = np.arange(8)[:, None]
    np.testing.assert_allclose(nodes**powers @ weights, (values**powers).mean(axis=1), rtol=1e-10)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield value, key
            yield from places(value[key])


ODD = [
    None,
    True,
    -1,
    0,
    3,
    10**6,
    10**30,
    1e300,
    "NaN",
    "",
    "x",
    [],
    [[]],
    [0],
    {},
    {"shape": [0, 9], "values": []},
]


def fuzz(name, path, trials, seed=0):
    """Changes with the checksum made to match: the model either loads, or is refused with an AblineError."""
    whole, choose, refusals = (
        json.loads(fit_of(name).save(path).read_bytes())["content"],
        random.Random(seed),
        0,
    )
    for _ in range(trials):
        content = copy.deepcopy(whole)
        parent, key = choose.choice(list(places(content)))
        if choose.random() < 0.2:
            del parent[key]
        else:
            parent[key] = choose.choice(ODD)
        path.write_bytes(sealed(content))
        try:
            ab.load(path, functions=FUNCTIONS)
        except ab.AblineError:
            refusals += 1
    return refusals


@pytest.mark.parametrize("name", ["lm_learned", "lm_absorbed", "gam", "mixed_binomial", "tree", "system"])
def test_fuzzed_structure(name, tmp_path):
    assert fuzz(name, tmp_path / "m.json", 40) > 15


def test_fuzzed_bytes(path):
    whole, choose = path.read_bytes(), random.Random(0)
    for _ in range(200):
        damaged = bytearray(whole)
        damaged[choose.randrange(len(whole))] = choose.randrange(256)
        path.write_bytes(damaged)
        try:
            loaded = ab.load(path)
        except ab.AblineError:
            continue
        assert loaded.to_json() == fit_of("lm").to_json()
