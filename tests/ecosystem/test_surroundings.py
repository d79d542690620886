import sys

import nbformat
import pytest
from click.shell_completion import ShellComplete
from nbclient import NotebookClient
from support import data_path

import abline as ab
from abline.cli.main import cli


def test_results_display_in_a_notebook():
    cells = [f"import abline as ab; fit = ab.lm('weight ~ height', {str(data_path('Davis'))!r})"]
    cells += ["fit", "fit.tidy()", "fit.coef", "fit.check()", "fit.test('height = 1')", "fit.plot('fit')"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, timeout=120, kernel_name="python3").execute()
    *tables, figure = [cell.outputs for cell in notebook.cells[1:]]
    assert all("height" in outputs[0].data["text/html"] for outputs in tables)
    assert ["image/png" in output.get("data", {}) for output in figure].count(True) == 1


@pytest.mark.parametrize(
    ("typed", "incomplete", "offered"),
    [([], "mi", ["mixed", "missing"]), (["lm"], "--vc", ["--vcov"]), (["lm", "--vcov"], "HA", ["HAC"])],
)
def test_shell_completion(typed, incomplete, offered):
    completions = ShellComplete(cli, {}, "abline", "_ABLINE_COMPLETE").get_completions(typed, incomplete)
    assert [item.value for item in completions] == offered


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    monkeypatch.delitem(sys.modules, "abline.sklearn", raising=False)
    with pytest.raises(ab.AblineError, match=r"pip install '\.\[sklearn\]'"):
        import abline.sklearn  # noqa: F401
