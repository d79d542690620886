"""Draw the tutorial's pictures by running its examples. From the project's root: python docs/draw.py"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

docs = Path(__file__).resolve().parent
code = "\n".join(re.findall(r"```python\n(.*?)```", (docs / "tutorial.md").read_text("utf-8"), re.DOTALL))
with tempfile.TemporaryDirectory() as folder:
    Path(folder, "examples").symlink_to(docs.parent / "examples")
    subprocess.run([sys.executable, "-c", code], cwd=folder, check=True)
    for picture in Path(folder).glob("*.png"):
        Image.open(picture).convert("RGB").quantize(128).save(docs / "images" / picture.name, optimize=True)
