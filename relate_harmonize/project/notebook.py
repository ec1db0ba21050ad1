"""A project as a notebook of plain calls."""

from pathlib import Path
from pprint import pformat

from nbformat import v4, writes

from .. import __version__
from ..support.files import replacing
from .definition import Project
from .exporting import deliveries
from .pipeline import Pipeline
from .results import Results

HEADINGS = {
    "harmonize": "Join the studies",
    "drop_sparse": "Drop what is mostly empty",
    "centre_batches": "Correct batches",
    "relate": "Find which studies are alike",
    "regroup": "Groups set by hand",
    "impute": "Impute",
    "evaluate": "Check the imputation on hidden values",
    "table_one": "Table 1",
    "pool": "Pooled model",
}
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def write_notebook(project: Project, path: Path) -> None:
    Results(project).require_inputs()
    contents, pipeline = project.contents(path.parent), Pipeline(project, {})
    source = repr(contents["map"])
    if isinstance(sheets := contents["map"], dict):
        source = "{\n" + "".join(_sheet(name, rows) for name, rows in sheets.items()) + "}"
    sources = pformat(contents["sources"], width=100, sort_dicts=False)
    cells = [
        v4.new_markdown_cell(
            f"# Pooled studies\n\nThe steps of a project, for relate-harmonize {__version__}."
        ),
        v4.new_code_cell(f"import relate_harmonize as rh\n\nsources = {sources}"),
        v4.new_code_cell(f"vmap = rh.read_map({source})"),
    ]
    for step, call in pipeline.calls.items():
        cells += [
            v4.new_markdown_cell(f"## {HEADINGS[step]}"),
            v4.new_code_cell(f"{call.code()}\n{call.name}"),
        ]
    writing = "\n".join(call.code() for call in deliveries(pipeline, Path(f"{path.stem}_results")).values())
    cells += [v4.new_markdown_cell("## Export\n\nEach run replaces these files."), v4.new_code_cell(writing)]
    with replacing(path) as scratch:
        scratch.write_text(writes(v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL})), "utf-8")


def _sheet(name: str, rows: list[dict[str, str]]) -> str:
    lines = "".join(f"        {row!r},\n" for row in rows)
    return f"    {name!r}: [\n{lines}    ],\n"
