"""The studies' tables, opened but not yet read."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from ..cohorts.lists import code_key
from ..reading import LabelledTable, SourceTable, open_source
from ..reading.limits import require_within
from ..support.errors import HarmonizeError

# Files are read whole and kept, up to this size in all, so that a rule can be pointed at any column at once.
BYTES_KEPT_WHOLE = 200_000_000
ONLY_STUDY = "all"
MOST_STUDIES = 1000


class Table:
    """A source table whose columns are found whatever their case. With `keep`, none is read twice."""

    def __init__(self, source: SourceTable, keep: bool = False, whole: bool = False) -> None:
        self.source, self.keep, self.whole = source, keep, whole
        self.name, self.origin = source.name, source.origin
        self._kept: LabelledTable | None = None

    @cached_property
    def _headers(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for header in dict.fromkeys(self.source.header):
            found.setdefault(" ".join(header.split()).casefold(), []).append(header)
        return found

    def header_of(self, name: str) -> str | None:
        alike = self._headers.get(" ".join(name.split()).casefold(), [])
        return name if name in alike else alike[0] if len(alike) == 1 else None

    @cached_property
    def _names(self) -> set[str]:
        full = {self.name, *([self.source.path.name] if self.source.path else [])}
        return {*full, *(PurePosixPath(name).stem for name in full), self.name.rpartition("/")[2]}

    def is_called(self, pattern: str, exactly: bool = False) -> bool:
        if exactly:
            return any(name == pattern or fnmatchcase(name, pattern) for name in self._names)
        pattern = pattern.casefold()
        return any(name == pattern or fnmatchcase(name, pattern) for name in map(str.casefold, self._names))

    def read(self, columns: Sequence[str], numbers: Collection[str] = ()) -> LabelledTable:
        if not self.keep:
            return self.source.read(columns, numbers)
        if self._kept is None and self.whole:
            with suppress(HarmonizeError):  # A column that no rule reads must not stand in the way.
                self._kept = self.source.read()
        kept = self._kept
        if wanted := [name for name in columns if kept is None or name not in kept.frame]:
            more = self.source.read(wanted)
            kept = self._kept = replace(more, frame=kept.frame.hstack(more.frame)) if kept else more
        return replace(kept, frame=kept.frame[list(columns)]) if kept else self.source.read(columns)


class Studies:
    """Each study's tables by name. A study whose files have changed is opened again."""

    def __init__(self, sources: Any, keep: bool) -> None:
        named = sources if isinstance(sources, Mapping) else {ONLY_STUDY: sources}
        fix = "Stack them in one table, and map its column of study names to the key study."
        require_within("sources", len(named), MOST_STUDIES, "studies", fix)
        self.sources = {str(name).strip(): source for name, source in named.items()}
        if not self.sources or "" in self.sources or len({*map(code_key, self.sources)}) < len(named):
            raise HarmonizeError('Give each study one name and its source, as in {"AIBL": "data/aibl"}.')
        self.keep = keep
        self._opened: dict[str, tuple[list[Table], list[Any]]] = {}

    @property
    def names(self) -> list[str]:
        return list(self.sources)

    def tables(self, study: str) -> list[Table]:
        tables, stamps = self._opened.get(study, ([], None))
        if stamps != self._stamps(study, tables):
            opened = list(open_source(self.sources[study]).values())
            size = sum(table.path.stat().st_size for table in opened if table.path)
            whole = size * len(self.sources) <= BYTES_KEPT_WHOLE
            tables = [Table(table, self.keep, whole) for table in opened]
            if self.keep:
                self._opened[study] = tables, self._stamps(study, tables)
        return tables

    def _stamps(self, study: str, tables: list[Table]) -> list[Any]:
        source = self.sources[study]
        paths = [source, *(table.source.path for table in tables)]
        files = [Path(path).expanduser() for path in paths if isinstance(path, str | os.PathLike)]
        return [(stat.st_mtime_ns, stat.st_size) for file in files if file.exists() and (stat := file.stat())]


def open_studies(sources: Any) -> Studies:
    """Sources that keep what is read from them, for checking a map again and again.

    Examples
    --------
    >>> import polars as pl
    >>> open_studies({"A": pl.DataFrame({"age": [70]})}).names
    ['A']
    """
    return sources if isinstance(sources, Studies) else Studies(sources, keep=True)
