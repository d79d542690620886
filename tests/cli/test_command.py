import json
import subprocess
import sys

import pytest
from support import assert_close, data_path, dataset, run

import abline as ab
from abline.cli.main import VERBS

DAVIS = data_path("Davis")


def test_lm_prints_the_summary_and_ends_with_the_concerns():
    summary = str(ab.lm("weight ~ height", dataset("Davis")))
    checked = run("lm", "weight ~ height", DAVIS).stdout
    assert checked.startswith(summary) and "swapped" in checked
    assert run("lm", "weight ~ height", DAVIS, "--no-check").stdout == summary + "\n"


def test_json_from_standard_input_with_options():
    options = ["--format", "json", "--weights", "height", "--vcov", "HC3", "--contrasts", "sex=sum"]
    content = json.loads(run("lm", "repwt ~ weight + sex", "-", *options, stdin=DAVIS.read_bytes()).stdout)
    fit = ab.lm(
        "repwt ~ weight + sex", dataset("Davis"), weights="height", vcov="HC3", contrasts={"sex": "sum"}
    )
    assert list(content) == ["coefficients", "fit", "notes"]
    assert_close([row["std_error"] for row in content["coefficients"]], fit.se)
    assert content["fit"]["nobs"] == 183 and any("17 of 200" in note for note in content["notes"])


@pytest.mark.parametrize(
    ("format", "mark"), [("csv", "term,estimate,"), ("markdown", "| :--- |"), ("latex", r"\toprule")]
)
def test_formats(format, mark):
    assert mark in run("lm", "weight ~ height", DAVIS, "--format", format).stdout


def test_csv_keeps_its_notes_on_stderr():
    result = run("lm", "repwt ~ height", DAVIS, "--format", "csv")
    assert len(result.stdout.splitlines()) == 3 and "17 of 200 rows left out" in result.stderr


def test_check_and_plot(tmp_path):
    result = run("check", "weight ~ height", DAVIS, "--plot", tmp_path / "p.png", "--plot-kind", "fit")
    assert result.stdout.startswith("Checks of weight ~ height")
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lm", "weight ~ hieght", DAVIS], "Did you mean 'height'"),
        (["lm", "weight ~ height", "nowhere.csv"], "nowhere.csv"),
        (["lm", "weight ~ height", DAVIS, "--report", DAVIS], "is the data file"),
        (["lm", "weight ~ height", DAVIS, "--plot", "p.docx"], "'.png'"),
        (["lm", "weight ~ height", DAVIS, "--contrasts", "sum"], "name=value"),
        (["mixd"], "Did you mean 'mixed'"),
    ],
)
def test_a_users_error_is_a_message_and_exit_2(arguments, message):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_version_and_help():
    assert run("--version").stdout == f"abline {ab.__version__}\n"
    assert all(verb in run("--help").stdout for verb in VERBS)


@pytest.mark.parametrize("verb", VERBS)
def test_every_option_has_help(verb):
    from abline.cli.main import cli

    options = [p for p in cli.get_command(None, verb).params if p.param_type_name == "option"]
    assert [option.name for option in options if not option.help.partition("[default")[0].strip()] == []
    flags = [flag for option in options for flag in option.opts]
    assert len(flags) == len(set(flags))


def test_lm_with_its_checks_loads_nothing_slow():
    script = f"""
import sys
from abline.cli.main import cli
cli(["lm", "weight ~ height", {str(DAVIS)!r}], standalone_mode=False)
slow = {{"numba", "pandas", "matplotlib", "scipy.stats", "scipy.optimize"}}
sys.exit(" ".join(slow & set(sys.modules)) or 0)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


@pytest.mark.parametrize("format", ["text", "json", "csv"])
def test_no_warning_is_lost_or_said_twice(format):
    for verb in ("check", "lm"):
        result = run(verb, "weight ~ height", DAVIS, "--cluster", "sex", "--vcov", "HC1", "--format", format)
        assert " ".join((result.stdout + result.stderr).split()).count("With only 2 clusters") == 1
