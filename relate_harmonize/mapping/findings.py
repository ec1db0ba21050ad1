"""One thing found wrong or doubtful in a map or its sources."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import polars as pl

from ..cohorts.quoting import CellError, quoting
from ..support.errors import HarmonizeError, listing, nearest

Severity = Literal["error", "warning", "info"]
SEVERITIES = ("error", "warning", "info")
FINDING_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("code", "severity", "sheet"), pl.String()),
        "row": pl.Int64(),
        **dict.fromkeys(("column", "study", "variable", "file"), pl.String()),
        "count": pl.Int64(),
        "message": pl.String(),
    }
)


@dataclass(frozen=True)
class Finding:
    """`examples` quote single cells, so they stand apart: `message` has `{examples}` where they belong."""

    code: str = ""
    message: str = ""
    severity: Severity = "error"
    sheet: str | None = None
    row: int | None = None
    column: str | None = None
    study: str | None = None
    variable: str | None = None
    file: str | None = None
    count: int | None = None
    examples: str = ""


class Log:
    """Collects findings. `at` gives a view that adds to the same list and fills in the place."""

    def __init__(self, found: list[Finding] | None = None, place: Finding | None = None) -> None:
        self.found = [] if found is None else found
        self.place = place or Finding()

    def at(self, **place: Any) -> "Log":
        return Log(self.found, replace(self.place, **place))

    def add(self, code: str, message: str, severity: Severity = "error", **details: Any) -> None:
        self.found.append(replace(self.place, code=code, message=message, severity=severity, **details))

    def add_error(self, code: str, error: HarmonizeError, opening: str = "", **details: Any) -> None:
        message, examples = (error.message, error.examples) if isinstance(error, CellError) else (error, "")
        self.add(code, f"{opening}{message}", examples=examples, **details)

    @contextmanager
    def catching(self, code: str, column: str | None = None) -> Iterator[None]:
        """Note bad input and go on, so that one check shows every problem."""
        try:
            yield
        except HarmonizeError as error:
            self.add_error(code, error, column=column)

    @property
    def errors(self) -> int:
        return sum(finding.severity == "error" for finding in self.found)


def findings_table(findings: Iterable[Finding], examples: bool = True) -> pl.DataFrame:
    """Errors first, then in the map's order."""

    def place(finding: Finding) -> tuple[int, bool, str, int]:
        sheet = finding.sheet or "~"
        return SEVERITIES.index(finding.severity), sheet != "variables", sheet, finding.row or 0

    def row(finding: Finding) -> dict[str, Any]:
        return asdict(finding) | {"message": quoting(finding.message, finding.examples if examples else "")}

    return pl.DataFrame([row(f) for f in sorted(dict.fromkeys(findings), key=place)], schema=FINDING_SCHEMA)


def suggestion(name: str, known: Iterable[str]) -> str:
    known = list(known)
    guess = nearest(name, known)
    return f"Did you mean {guess!r}?" if guess else f"Choose from {listing(known, 12)}."
