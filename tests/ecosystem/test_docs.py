"""The manual's examples run, and its reference is whole."""

import re
import warnings

import pytest
from support import ROOT

import abline as ab

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```output\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "example"}
    for code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ab.AblineWarning)
            exec(compile(code, page.name, "exec"), scope)  # noqa: S102
        printed = words(capsys.readouterr().out)
        assert [part for part in map(words, shown.split("[...]")) if part not in printed] == []


def test_the_reference_lists_every_public_name():
    listed = set(
        re.findall(r"^::: abline\.(\w+)", (ROOT / "docs/reference.md").read_text("utf-8"), re.MULTILINE)
    )
    assert set(ab.__all__) <= listed
