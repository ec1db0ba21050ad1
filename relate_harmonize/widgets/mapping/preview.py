"""What the rule in the editor does to one study's values, worked out off the kernel's thread."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import polars as pl
from markupsafe import Markup

from ...harmonization import open_studies, preview_rule
from ...joining.studies import Studies, Table
from ...project.inputs import stamp
from ...support.errors import HarmonizeError
from ..clickable import Clickable
from ..controls import set_class
from ..desk import Desk
from ..edits import row_of
from ..markup import NOTHING, join, notice, rows_table, tag
from ..worker import Worker
from .grid import Place

MOST_FINDINGS = 4


class OpenFiles:
    """Keeps what has been read of some studies, for as long as they are the ones asked for."""

    _stamp: object = None

    def of(self, sources: Mapping[str, Any]) -> Studies:
        if (now := stamp(sources)) != self._stamp:
            self._stamp, self._studies = now, open_studies(sources)
        return self._studies


class Preview:
    def __init__(self, desk: Desk) -> None:
        self.desk, self.worker = desk, Worker(desk.lock)
        self.widget = Clickable(desk.guard)
        self._files = OpenFiles()
        self._subject: object = None
        self._result: Any = None

    def _studies(self, study: str | None) -> Studies | None:
        """One study, whose columns stay in memory while its rules are edited."""
        sources = self.desk.project.sources
        if study is None or study not in sources:
            return None
        return self._files.of({study: sources[study]})

    def _tables(self, study: str | None) -> list[Table]:
        # The findings say why a study cannot be read. Here it only has nothing to offer.
        with suppress(HarmonizeError):
            if studies := self._studies(study):
                return studies.tables(studies.names[0])
        return []

    def tables(self, study: str | None) -> list[str]:
        return [table.name for table in self._tables(study)]

    def columns(self, study: str | None, pattern: str | None) -> list[str]:
        names: dict[str, None] = {}
        for table in self._tables(study):
            with suppress(HarmonizeError):
                names |= dict.fromkeys(table.source.columns if table.is_called(pattern or "*") else ())
        return list(names)

    def refresh(self, place: Place | None, findings: pl.DataFrame | None) -> None:
        """`findings` are the whole map's, which see more, once they are ready."""
        project = self.desk.project
        if place is None or project.vmap is None or not row_of(project.vmap, place.sheet, place.row):
            self.widget.value = NOTHING
            return
        subject = place, project.map_text, self.desk.settings("harmonize")
        if subject != self._subject:
            self._subject, self._result = subject, None
            self.worker.cancel()
            if place.sheet == "rules":
                arguments = project.vmap, self._studies(place.study), place.row
                self.worker.start(
                    "Previewing",
                    lambda job: preview_rule(*arguments, **subject[2]),
                    self.desk.delivering(lambda result: setattr(self, "_result", result)),
                )
        set_class(self.widget, "outdated", self.worker.job)
        if not self.worker.job:
            quick = self._result and self._result.findings
            own = quick if findings is None else findings.filter(sheet=place.sheet, row=place.row)
            self.widget.value = join([_notices(own, place), _values(self._result)])


def _notices(findings: pl.DataFrame | None, place: Place) -> Markup:
    found = [] if findings is None else findings.to_dicts()
    here = [f for f in found if place.study is None or f["study"] in (None, place.study)]
    return join(notice(f["severity"], f["message"]) for f in here[:MOST_FINDINGS])


def _values(preview: Any) -> Markup:
    if preview is None or preview.values.is_empty():
        return NOTHING
    lines = (
        (v["source"], v["harmonized"] if v["status"] == "observed" else _status(v), v["rows"])
        for v in preview.values.to_dicts()
    )
    return tag("div.values", rows_table(["In the file", "Becomes", "Rows"], lines))


def _status(value: dict[str, Any]) -> Markup:
    return join([value["harmonized"], " ", tag("em", value["status"].replace("_", " "))])
