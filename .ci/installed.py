"""Run the main job with the installed package, away from the checkout."""

import sys
import tempfile
from pathlib import Path

import relate_harmonize as rh

assert Path(rh.__file__).is_relative_to(sys.prefix), rh.__file__
assert (Path(sys.prefix) / "share/jupyter/labextensions/relate-harmonize/package.json").is_file()
with tempfile.TemporaryDirectory() as folder:
    example = rh.example_studies(folder, participants=60)
    steps = {"relate": {}, "impute": {"trees": 10}, "export": {"draws": 2}}
    results = rh.Project(example.sources, settings=steps, map_file=example.map_path).run(
        Path(folder, "results"), progress=False
    )
    assert results.imputed.best_guess["cvlt_immediate"].null_count() == 0
    assert Path(folder, "results", "report.html").is_file()
    rh.Workbench()
print("The installed package runs the main job.")
