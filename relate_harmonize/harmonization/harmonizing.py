"""`harmonize`: studies' files to `Cohorts`."""

import hashlib
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from ..cohorts import KEYS, Cohorts, Step
from ..joining.studies import Table
from ..joining.study import Joined
from ..mapping import VariableMap, read_map
from ..mapping.findings import Log, findings_table
from ..mapping.plan import parse_map
from ..support.errors import HarmonizeError, counted
from ..support.progress import Progress
from .running import as_studies, run, sets_aside
from .tracing import origins
from .validating import table_schema

MOST_ERRORS_SHOWN = 15


def harmonize(vmap: VariableMap, sources: Any, invalid: str = "stop", progress: Progress = True) -> Cohorts:
    """Apply a map to each study, and join the studies in long format.

    Parameters
    ----------
    vmap : VariableMap
        Or anything that `read_map` reads.
    sources : dict of study name to source
        A source is a file, a folder, a pandas or polars frame, or a dict of those by table name.
    invalid : {"stop", "set_aside"}
        What to do with uncovered codes and values out of range: raise, or leave their cells empty with the
        status invalid.
    progress : bool or function

    Returns
    -------
    Cohorts
        Its step has the map, the `flow` of exclusions, the `findings` and the `inputs`' checksums.

    Examples
    --------
    >>> vmap = VariableMap(
    ...     [{"name": "height", "type": "continuous", "unit": "cm"}],
    ...     [{"variable": "height", "source": "HT", "unit": "in", "missing": "-4"}],
    ... )
    >>> harmonize(vmap, {"A": pl.DataFrame({"HT": [50, -4]})}).frame.rows()
    [('A', 127.0), ('A', None)]
    """
    vmap, log, set_aside = read_map(vmap), Log(), sets_aside(invalid)
    plan, checksums = parse_map(vmap, log), _Checksums()
    try:
        outcome = run(plan, as_studies(sources), log, set_aside, progress, before_reading=checksums.start)
        if outcome is None or log.errors:
            raise HarmonizeError(_stop_message(findings_table(log.found).filter(severity="error")))
        inputs = checksums.table(outcome.studies)
    finally:
        checksums.pool.shutdown(wait=False, cancel_futures=True)
    table = outcome.table
    keys = [key for key in KEYS if key in table.frame]
    frame, status = (part[[*keys, *outcome.variables]] for part in (table.frame, table.status))
    table_schema(outcome.variables, keys).validate(frame)

    findings = findings_table(log.found, examples=False)
    tables = {**vmap.sheets, "flow": outcome.flow, "findings": findings, "inputs": inputs}
    step = Step("harmonize", {"invalid": invalid, "notes": _notes(findings)}, tables, origins(outcome))
    return Cohorts(frame, status, outcome.variables, (step,))


def _stop_message(errors: pl.DataFrame) -> str:
    lines = [f"Harmonizing stopped with {counted(errors.height, 'error')}."]
    for error in errors.head(MOST_ERRORS_SHOWN).iter_rows(named=True):
        place = [
            f"{error['sheet']} row {error['row']}" if error["row"] else None,
            error["variable"],
            error["study"],
        ]
        lines.append(f"- {', '.join(filter(None, place)) or 'map'}: {error['message']}")
    if errors.height > MOST_ERRORS_SHOWN:
        lines.append("rh.check_map(vmap, sources) lists them all.")
    if (
        errors["code"]
        .is_in(["uncovered_code", "out_of_range", "unreadable", "not_whole", "not_finite"])
        .any()
    ):
        lines.append('To leave such cells empty instead, pass invalid="set_aside".')
    return "\n".join(lines)


def _notes(findings: pl.DataFrame) -> list[str]:
    """Warnings must be seen even by someone who never calls `check_map`."""
    warnings = findings.filter(severity="warning")["message"].unique(maintain_order=True).to_list()
    more = [f"rh.check_map lists {counted(len(warnings) - 5, 'more warning')}."] if len(warnings) > 5 else []
    return warnings[:5] + more


class _Checksums:
    """Each file's SHA-256, worked out on another thread while the file is read."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(1)
        self.started: dict[Path, Future[str]] = {}

    def start(self, table: Table) -> None:
        if (path := table.source.path) and path not in self.started:
            self.started[path] = self.pool.submit(_sha256, path)

    def table(self, studies: list[Joined]) -> pl.DataFrame:
        rows = [
            (study.source, table.origin, self.started[path].result() if (path := table.source.path) else None)
            for study in studies
            for table in study.tables
        ]
        return pl.DataFrame(rows, dict.fromkeys(("study", "file", "sha256"), pl.String), orient="row")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
