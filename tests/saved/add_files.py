"""Save each case that has no file yet, with its answers. A file that is there is never written again."""

import json
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import abline as ab
from abline.saved.envelope import VERSION

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
from saved_cases import CASES, NEW, fit_of  # noqa: E402

warnings.simplefilter("ignore", ab.AblineWarning)
folder = HERE / f"version_{VERSION}"
folder.mkdir(exist_ok=True)
listed = HERE / "answers.json"
answers = json.loads(listed.read_bytes()) if listed.exists() else {}
for name in CASES:
    if not (path := folder / f"{name}.json").exists():
        fit = fit_of(name)
        found = {
            "sha256": json.loads(fit.save(path).read_bytes())["sha256"],
            "predict": fit.predict(NEW).tolist(),
        }
        for kind in ("confidence", "prediction"):
            with suppress(ab.AblineError):
                found[kind] = fit.interval(NEW, kind)["upper"].tolist()
        answers[f"{folder.name}/{path.name}"] = found
lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(found)}" for name, found in answers.items())
listed.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
