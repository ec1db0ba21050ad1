"""Short ways to write a map in a test."""

import polars as pl

import relate_harmonize as rh
from relate_harmonize.mapping import VariableMap

ID = {"variable": "participant", "source": "id"}
VISIT = {"variable": "visit", "source": "visit"}
DATE = {"variable": "date", "source": "date"}


def variable(name, type="continuous", **cells):
    return {"name": name, "type": type, **cells}


def rule(name, source=None, **cells):
    return {"variable": name, "source": source, **cells}


def make(variables, rules, **settings):
    return VariableMap(variables, rules, [{"setting": k, "value": v} for k, v in settings.items()])


def table(text):
    """A frame of text from lines of cells separated by spaces, with _ for an empty cell."""
    header, *rows = (line.split() for line in text.strip().splitlines())
    cells = [[None if cell == "_" else cell for cell in row] for row in rows]
    return pl.DataFrame(cells, dict.fromkeys(header, pl.String), orient="row")


def one_column(cells, type="continuous", declared=None, **rule_cells):
    """A map and a source that make the variable x from one column."""
    vmap = make(
        [variable("x", type, **(declared or {}))],
        [rule("x", None if "formula" in rule_cells else "X", **rule_cells)],
    )
    return vmap, {"A": pl.DataFrame({"X": cells})}


def cells_of(vmap, sources, name="x", **options):
    """Each value, or the status where there is none."""
    cohorts = rh.harmonize(vmap, sources, **options)
    return [
        why if value is None else value
        for value, why in zip(cohorts.frame[name], cohorts.status[name], strict=True)
    ]


def finding(vmap, sources, code):
    """The one finding that has this code."""
    found = rh.check_map(vmap, sources).table
    assert found["code"].to_list().count(code) == 1, found.select("code", "message").rows()
    return found.filter(code=code).row(0, named=True)
