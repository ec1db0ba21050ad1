from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "example_notebooks"

# What each notebook's text tells its reader to expect, checked in its kernel after the last cell.
CLAIMS = {
    "aibl_adni": """
assert related.groups == [["ADNI"], ["AIBL"]]
errors = across.metrics.filter(metric="mae").pivot("donors", index=["variable", "study"], values="estimate")
assert (errors["other studies"] / errors["same study"]).max() < 1.2
assert by_diagnosis.contrasts.filter(first="CN", second="AD")["cohens_d"].min() > 1.5
assert case_study.table.filter(term="centiloids", strategy="both studies")["ci_high"].item() < 0
""",
    "many_cohorts": """
assert related.groups == [["1", "2", "3"], ["4", "5"], ["6", "7"], ["8", "9", "10"]]
assert checked.overall["strategy"][0] == "relate"
assert compared.table.filter(strategy="relate")["fmi"].min() > 0
""",
    "multi_centre_labs": """
rank = dict(ranked.overall["strategy", "rank"].iter_rows())
assert rank["missforest"] < rank["mice"] < rank["mice, by company"]
""",
}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_notebook_is_stored_without_outputs_and_runs_to_its_report(name, tmp_path):
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)

    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[name]))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("<svg" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert not any("Warning" in output.get("text", "") for output in outputs)
    (report,) = tmp_path.glob("*/report.html")
    assert "(simulated)" in report.read_text(encoding="utf-8")
