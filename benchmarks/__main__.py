"""Every timing, one after another: `python -m benchmarks`. Keep the machine otherwise idle."""

import subprocess
import sys

TIMINGS = (
    "scaling",
    "workbench",
    "reading_speed",
    "harmonize_speed",
    "relate_speed",
    "evaluate_speed",
    "imputation_speed",
)

for name in TIMINGS:
    print(f"## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
