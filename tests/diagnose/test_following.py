"""Following the advice to its end, where the truth is known and on real tables."""

import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from diagnose.worlds import FAULTY, SOUND, begin
from support import assert_close, data_path, dataset

import abline as ab
from abline.cli.main import cli
from abline.results.finding import Mend, calls_for_the_shell

pytestmark = pytest.mark.filterwarnings("ignore::abline.AblineWarning")


def followed(fit, data):
    """The first concern at each step, and the last fit. Each call and `apply` must agree."""
    steps = []
    while concerns := fit.check().concerns:
        first = concerns[0]
        steps.append(first)
        assert len(steps) <= 5
        if not isinstance(first.mend, Mend) or first.call.startswith("fit.plot"):
            break
        typed, fit = eval(first.call, {"ab": ab, "fit": fit, "data": data}), first.apply()  # noqa: S307
        assert_close(typed.se, fit.se, rtol=1e-6)
    return steps, fit


@pytest.mark.parametrize("make", FAULTY, ids=lambda make: make.__name__)
def test_the_cause_comes_first_and_the_effect_is_found(make):
    world, data, fit = begin(make, 1)
    steps, last = followed(fit, data)
    assert steps[0].code in world.causes and steps[0].code not in [step.code for step in steps[1:]]
    assert len(data) - last.glance()["nobs"] == world.bad_rows
    slope = last.slopes("x", original_scale=True)
    assert abs(slope["estimate"][0] - world.effect) < 3 * slope["std_error"][0]


def test_sound_models_are_let_be():
    alarms = [bool(begin(make, seed)[2].check().concerns) for make in SOUND for seed in range(4)]
    assert np.mean(alarms) <= 0.05


CHAINS = [
    ("sleepstudy", "lm", "Reaction ~ Days", {}, ["(1 + Days | Subject)"]),
    ("Orthodont", "lm", "distance ~ age + Sex", {}, ["| Subject)"]),
    ("Orthodont", "mixed", "distance ~ age + Sex + (age | Subject)", {}, ['variance="Sex"']),
    ("oats", "lm", "Y ~ B + N * V", {}, ["(1 | B:V)"]),
    ("quine", "lm", "Days ~ Eth + Sex + Age + Lrn", {}, ['family="negative_binomial"']),
    ("quine", "glm", "Days ~ Eth + Sex + Age + Lrn", {"family": "poisson"}, ['family="negative_binomial"']),
    ("Affairs", "lm", "affairs ~ age + religiousness + rating", {}, ["negative_binomial"]),
    ("iris", "lm", "Sepal.Width ~ Sepal.Length", {}, ["+ Species"]),
    ("UCBAdmissions", "glm", "Admit ~ Gender", {"frequency": "Freq"}, ["+ Dept"]),
    ("Guns", "lm", "log(violent) ~ law + state + factor(year)", {}, ['cluster="state"']),
    ("ChickWeight", "lm", "weight ~ Time + factor(Diet)", {}, ["(1 + Time | Chick)"]),
    ("Grunfeld", "lm", "invest ~ value + capital", {}, ["| firm)", "log(invest)"]),
    ("Machines", "lm", "score ~ Machine", {}, ["(1 | Worker)", "(1 | Worker:Machine)"]),
    ("Rail", "lm", "travel ~ 1", {}, ["(1 | Rail)"]),
    ("epil", "glm", "y ~ trt + lbase + lage", {"family": "poisson"}, ['cluster="subject"']),
    ("bacteria", "glm", "y ~ trt + week", {}, ['cluster="ID"']),
    (
        "Insurance",
        "glm",
        "Claims ~ factor(District) + Group + Age",
        {"family": "poisson"},
        ["offset(log(Holders))"],
    ),
    ("InsectSprays", "lm", "count ~ spray", {}, ["ab.glm"]),
    ("Hartnagel", "lm", "fconvict ~ tfr + partic + degrees + mconvict", {}, ["random_walk"]),
    ("Seatbelts", "lm", "DriversKilled ~ law + PetrolPrice", {}, ["HAC"]),
    ("ToothGrowth", "lm", "len ~ supp + dose", {}, ["log(dose)"]),
    ("Salaries", "lm", "salary ~ sex", {}, ["log(salary)"]),
    ("warpbreaks", "lm", "breaks ~ wool * tension", {}, ["log(breaks)"]),
    ("trees", "lm", "Volume ~ Girth + Height", {}, ["Volume^(1/3)"]),
    ("mcycle", "lm", "accel ~ times", {}, ["ns(times", "HC3"]),
    ("Animals", "lm", "brain ~ body", {}, ["log(brain) ~ log(body)"]),
    ("Duncan", "lm", "prestige ~ income + education", {}, []),
    ("swiss", "lm", "Fertility ~ .", {}, []),
    ("birthwt", "glm", "low ~ age + lwt + factor(race) + smoke", {}, []),
    ("cars", "lm", "dist ~ speed", {}, []),
    ("Davis", "lm", "weight ~ height", {}, ["without([11])", "log(weight)"]),
    ("Prestige", "lm", "prestige ~ education + income + women", {}, ["log(income)"]),
    ("UN", "lm", "infantMortality ~ ppgdp", {}, ["log(infantMortality) ~ log(ppgdp)"]),
    ("Ovary", "lm", "follicles ~ sin(2*pi*Time) + cos(2*pi*Time)", {}, ["| Mare)"]),
    ("Pastes", "lm", "strength ~ 1", {}, ["(1 | sample)"]),
    ("cbpp", "glm", "cbind(incidence, size - incidence) ~ factor(period)", {}, ["herd"]),
    ("mtcars", "lm", "am ~ wt", {}, ['family="binomial"']),
    ("LifeCycleSavings", "lm", "sr ~ pop15 + pop75 + dpi + ddpi", {}, []),
    ("HousePrices", "lm", "price ~ lotsize + bathrooms + stories + aircon", {}, ["log(price)"]),
    ("Transact", "glm", "time ~ t1 + t2", {"family": "gamma"}, ['link="identity"']),
    ("presidentialElections", "lm", "demVote ~ year + south", {}, ["| state)", "| year)"]),
    (
        "ShipAccidents",
        "glm",
        "incidents ~ type + construction + operation",
        {"family": "poisson"},
        ["offset(log(pmax(service"],
    ),
    ("Traffic", "glm", "y ~ limit + day + factor(year)", {"family": "poisson"}, ['"HAC", time="day"']),
    ("mammals", "quantile", "brain ~ body", {}, ["log(brain) ~ log(body)"]),
    (
        "Ornstein",
        "glm",
        "interlocks ~ assets + nation + sector",
        {"family": "poisson"},
        ["negative_binomial", "log(assets)"],
    ),
    ("telef", "robust", "Calls ~ Year", {}, ['plot("outliers")']),
]


@pytest.mark.parametrize(("table", "verb", "formula", "options", "calls"), CHAINS, ids=[c[0] for c in CHAINS])
def test_real_tables(table, verb, formula, options, calls):
    data = dataset(table)
    fit = getattr(ab, verb)(formula, data, **options)
    steps, last = followed(fit, data)
    assert len(steps) >= len(calls) and all(
        part in step.call for part, step in zip(calls, steps, strict=False)
    )
    assert calls or not steps
    assert set(fit.sample.design.columns) <= set(last.sample.design.columns)
    assert fit.glance()["nobs"] - last.glance()["nobs"] <= max(4, 0.05 * len(data))


@pytest.mark.parametrize("table", ["sleepstudy", "Orthodont"])
def test_groups_are_found_in_any_order(table):
    data = dataset(table).sample(frac=1, random_state=0)
    first = ab.lm(f"{data.columns[0]} ~ {data.columns[1]}", data).check().concerns[0]
    assert (first.code, first.terms) == ("grouping", ["Subject"])


def test_a_reversal_shows_both_and_leaves_the_choice():
    fit = begin(FAULTY[2], 0)[2]
    found = fit.check()["grouping"]
    assert_close([found.values["overall"], found.values["within"]], [fit.coef["x"], found.apply().coef["x"]])
    assert "Only you know which is cause" in found.advice


def test_a_leak_is_named_and_no_predictor_is_removed():
    data = dataset("Prestige").assign(score=lambda d: (d.prestige / 10).round(1))
    first = ab.lm("prestige ~ education + score", data).check().concerns[0]
    assert (first.code, first.terms, first.call) == ("leak", ["score"], "")
    with pytest.raises(ab.AblineError, match="no change to apply"):
        first.apply()


def test_earlier_mends_are_kept_in_another_model():
    data = dataset("quine")
    fit = ab.lm("Days ~ Eth + Sex", data, vcov="HC3").without(range(20))
    steps, last = followed(fit, data)
    assert steps[0].call.endswith('vcov="HC3").without(fit.omitted)') and last.omitted == list(range(20))


def test_rows_deleted_so_far_count_against_the_cap():
    fit = ab.lm("weight ~ height", dataset("Davis")).without(range(100, 110))
    assert fit.check()["outlier"].call.startswith("ab.robust(")


def test_the_unit_of_sampling_weights_does_not_matter():
    _, data, _ = begin(SOUND[5], 0)
    weights = np.random.default_rng(0).choice([1.5, 2.5, 4.5], len(data))
    found = [ab.glm("y ~ x + z", data, weights=weights * k, vcov="HC1").check() for k in (1, 100)]
    assert not found[1].concerns
    assert_close(
        *([own[code].statistic for code in ("influence", "nonlinearity")] for own in found), rtol=1e-5
    )


def test_a_fault_in_an_unused_column_does_not_fail_the_check():
    data = dataset("sleepstudy").assign(odd=[{"a": 1}] * 180)
    assert ab.lm("Reaction ~ Days", data).check().concerns[0].terms == ["Subject"]


def test_a_random_walk_is_least_squares_on_the_changes():
    y, x = np.random.default_rng(0).normal(size=(2, 60)).cumsum(1)
    fit = ab.gls("y ~ x + seq_along(x)", {"y": y, "x": x}, correlation="random_walk")
    changes = ab.lm("y ~ x", {"y": np.diff(y), "x": np.diff(x)})
    for vcov in ("classical", "HC0"):
        ours, theirs = (own.with_vcov(vcov).tidy() for own in (fit, changes))
        for column in ("estimate", "std_error", "p_value"):
            assert_close(ours[column][1:], theirs[column][::-1], rtol=1e-7)
    assert_close(fit.slopes("x")["estimate"], changes.coef["x"], rtol=1e-6)


def test_in_the_shell_a_mend_is_a_command():
    path = str(data_path("Davis"))
    with calls_for_the_shell([path]):
        call = ab.lm("weight ~ height", path, vcov="HC3").check().concerns[0].call
    assert shlex.split(call) == ["abline", "lm", "weight ~ height", path, "--vcov=HC3", "--without=12"]


@pytest.mark.parametrize(
    "start",
    [
        ["lm", "weight ~ height", "Davis"],
        ["lm", "Days ~ Eth + Sex", "quine", "--vcov=HC1"],
        ["glm", "Claims ~ factor(District) + Group + Age", "Insurance", "--family=poisson"],
        ["lm", "Reaction ~ Days", "sleepstudy", "--separator=,"],
    ],
    ids=lambda start: start[2],
)
def test_the_commands_lead_to_no_concerns(start):
    words, steps = [*start[:2], str(data_path(start[2])), *start[3:]], 0
    while True:
        found = json.loads(CliRunner().invoke(cli, ["check", *words, "--format=json"]).stdout)["findings"]
        if not (calls := [own["call"] for own in found if own["status"] == "concern"]):
            break
        words, steps = shlex.split(calls[0])[1:], steps + 1
        assert steps < 5 and set(start[3:]) <= set(words)
    assert steps
