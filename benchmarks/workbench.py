"""How soon the Workbench answers, in Chromium against a real JupyterLab: python -m benchmarks.workbench"""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import relate_harmonize as rh
from relate_harmonize.mapping import VariableMap
from tests.widgets.lab import running_lab

from .common import print_table, timed

EDITS = 9
# Timed inside the page, from the change of the field until the values beneath it show its effect.
EDIT = """async ([field, code]) => {
  const editor = field.closest('.rh-editor');
  const shown = () => [...editor.querySelectorAll('.rh-values tr')].some(
    row => row.cells[0].innerText === code && row.cells[1].innerText.includes('missing'));
  const start = performance.now();
  field.value = code;
  field.dispatchEvent(new Event('change', { bubbles: true }));
  do { await new Promise(requestAnimationFrame); } while (!shown());
  return (performance.now() - start) / 1000;
}"""


def write_project(folder, studies, variables):
    """Studies of 200 rows, with a rule for every variable in every study."""
    folder.mkdir()
    rng, names = np.random.default_rng(0), [f"v{k}" for k in range(variables)]
    sources = {f"s{k}": folder / f"s{k}.csv" for k in range(studies)}
    for path in sources.values():
        pl.DataFrame(rng.integers(0, EDITS, (200, variables)), names).write_csv(path)
    rules = [{"variable": name, "study": study, "source": name} for name in names for study in sources]
    vmap = VariableMap([{"name": name, "type": "integer"} for name in names], pl.DataFrame(rules))
    rh.Project(sources, vmap).save(folder / "project.rhproj")


def measure(lab, studies, variables):
    folder = f"{studies}x{variables}"
    write_project(lab.root / folder, studies, variables)
    user = lab.visit(folder)
    item = user.page.locator(".jp-DirListing-item", has_text="project.rhproj")
    user.page.locator(".jp-LauncherCard:visible").first.wait_for()
    item.click()
    opening, _ = timed(lambda: (item.dblclick(), user.sees("Add studies")))
    user.go("Map")
    user.press("v3 in s1")
    user.sees("Becomes")
    field, edits = user.field("Codes that mean missing").element_handle(), []
    for code in range(EDITS):
        # Pauses of every length, so that some edits land while the whole map is being checked.
        user.page.wait_for_timeout(300 * code)
        edits.append(user.page.evaluate(EDIT, [field, str(code)]))
    user.go("Join")
    user.press("Join")
    cancelling, _ = timed(user.cancel) if studies > 10 else ("", None)
    user.close()
    return {
        "studies": studies,
        "variables": variables,
        "tab usable (s)": opening,
        "edit, median (s)": statistics.median(edits),
        "edit, worst (s)": max(edits),
        "cancel (s)": cancelling,
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, running_lab(Path(scratch)) as lab:
        print_table([measure(lab, *size) for size in ((4, 20), (70, 500))])
