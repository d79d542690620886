import shutil
import subprocess

import pytest
from support import dataset

import abline as ab
from abline.present import tex_text
from abline.results.table import Table

GREEK = "".join(map(chr, [*range(0x391, 0x3A2), *range(0x3A3, 0x3CF)]))
OTHERS = "µg/m³ ℃ Ω 5‰ ±×÷° €£¥ CO₂ yᵢ x⁻¹ ½ … – — ’ β̂ x̄ Ŷ Wałęsa Ångström Dvořák Þór «a» „b“ ﬁ a\u202fb"


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("ΔT", r"$\Delta$T"),
        ("µg/m³", r"$\mu$g/m\textsuperscript{3}"),
        ("1½", r"1$\frac{1}{2}$"),
        ("CO₂", r"CO\textsubscript{2}"),
        ("β̂", r"$\hat{\beta}$"),
        ("e\u0301", "é"),
        ("東京", "東京"),
    ],
)
def test_text_is_spelt_for_tex(text, want):
    assert tex_text.escaped(text) == want


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_sets_it(tmp_path):
    fit = ab.lm("α ~ β", dataset("Davis").rename(columns={"weight": "α", "height": "β"}))
    cells = [GREEK, *OTHERS.split(" "), *tex_text.MATH, *tex_text.TEXT, *map(chr, range(0xA1, 0x100))]
    results = [fit, fit.check(), ab.boxcox("dist ~ speed", dataset("cars")), Table({"ω": cells}, title="Ψ")]
    body = "\n".join(result.to_latex() for result in results)
    source = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "t.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
