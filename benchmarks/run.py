"""Run the benchmarks: python benchmarks/run.py [NAME ...], where a name is that of a bench_NAME.py."""

import subprocess
import sys
from pathlib import Path

folder = Path(__file__).parent
scripts = [folder / f"bench_{name}.py" for name in sys.argv[1:]] or sorted(folder.glob("bench_*.py"))
# A process each, so that one's memory and threads do not slow the next.
sys.exit(max(subprocess.run([sys.executable, script]).returncode for script in scripts))
