"""Data dictionaries that describe the tables beside them: REDCap's, ADNI's DATADIC and our codebook."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from html import unescape
from pathlib import Path

import polars as pl

from ..support.errors import HarmonizeError
from .delimited import DelimitedTable
from .excel import SheetTable, sheets
from .table import Codebook, explaining

CODEBOOK_COLUMNS = ["variable", "label", "type", "unit", "min", "max", "codes", "note"]
YES_NO = {"yesno": "1, Yes | 0, No", "truefalse": "1, True | 0, False"}
ADDED_BY_REDCAP = re.compile(r"redcap_\w+|\w+_complete")
CHOICES = ("radio", "dropdown", "checkbox")


class Dictionary:
    """A table about other tables. In a CSV file, it is known by a header that matches `signature`."""

    signature: re.Pattern[str]

    def __init__(self, table: DelimitedTable | SheetTable) -> None:
        self.table = table

    @cached_property
    def entries(self) -> pl.DataFrame:
        with explaining(self.table.origin):
            return self.table.verbatim().frame.fill_null("")

    def describe(self, origin: str, header: Sequence[str]) -> Codebook | None:
        """What it says of a table, or None if it is about another."""
        raise NotImplementedError


class Redcap(Dictionary):
    signature = re.compile(r"(?=.*field[ _]name\b)(?=.*form[ _]name\b)")

    def _fields(self) -> dict[str, tuple[str, ...]]:
        """Each field's type, label, choices and flag. The download and the API spell the headers differently."""
        headers = {"_".join(re.findall("[a-z]+", name.lower())): name for name in self.entries.columns}
        wanted = ("field_name", "field_type", "field_label", "choices", "identifier")
        found = [next((headers[h] for h in headers if part in h), None) for part in wanted]
        columns = [self.entries[name] if name else [""] * self.entries.height for name in found]
        return {name.lower(): tuple(rest) for name, *rest in zip(*columns, strict=True)}

    def describe(self, origin: str, header: Sequence[str]) -> Codebook | None:
        fields = self._fields()
        by_label = {_plain(label).lower(): name for name, (_, label, *_) in fields.items()}
        # Of several fields with one label, any that is flagged may be the one that a column holds.
        by_label |= {_plain(label).lower(): name for name, (_, label, _, flag) in fields.items() if flag}
        labels, value_labels, identifiers = {}, {}, {"redcap_survey_identifier"}
        for column in header:
            name, _, box = column.lower().partition("___")
            # An export "with labels" has each field's label for its header.
            name = name if name in fields else by_label.get(name.partition(" (choice=")[0], "")
            if name not in fields:
                continue
            kind, label, choices, flag = fields[name]
            codes = _pairs(choices if kind in CHOICES else YES_NO.get(kind, ""), "|", ",")
            labels[column] = _plain(label)
            if box:
                labels[column] += f": {codes.get(box.replace('_', '-'), box)}"
                codes = {"0": "Unchecked", "1": "Checked"}
            value_labels[column] = codes
            # The first field is the record's key, without which its rows cannot be joined.
            if flag.lower() in ("y", "yes", "1") and name != next(iter(fields)):
                identifiers.add(column)
        is_export = 2 * len(labels) >= len(header) or (labels and any(map(ADDED_BY_REDCAP.fullmatch, header)))
        return Codebook(labels, value_labels, identifiers=identifiers) if is_export else None


class Datadic(Dictionary):
    signature = re.compile(r"(?=.*\bfldname\b)(?=.*\btblname\b)(?=.*\btext\b)")

    def describe(self, origin: str, header: Sequence[str]) -> Codebook | None:
        entries = self.entries.rename(str.upper)
        stem = f"_{Path(origin).stem.upper()}_"
        tables = [name for name in entries["TBLNAME"].unique().sort() if f"_{name.upper()}_" in stem]
        if not tables:
            return None
        labels, units = {}, {}
        codes: dict[str, dict[str, str]] = {}
        # A field has a row for each phase; the last is the newest.
        for row in entries.filter(TBLNAME=max(tables, key=len)).iter_rows(named=True):
            name = row["FLDNAME"]
            labels[name] = _plain(row["TEXT"])
            codes.setdefault(name, {}).update(_pairs(row.get("CODE", ""), ";", "="))
            if row.get("UNITS", "") not in ("", "-4", "NA"):
                units[name] = row["UNITS"]
        return Codebook(labels, codes, units)


class OwnCodebook(Dictionary):
    signature = re.compile(r"\W+".join(CODEBOOK_COLUMNS))

    def describe(self, origin: str, header: Sequence[str]) -> Codebook | None:
        if isinstance(self.table, DelimitedTable) and self.table.name != codebook_path(Path(origin)).name:
            return None
        return Codebook(
            dict(self.entries["variable", "label"].iter_rows()),
            {name: _pairs(codes, ";", "=") for name, codes in self.entries["variable", "codes"].iter_rows()},
            dict(self.entries["variable", "unit"].iter_rows()),
        )


def codebook_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.codebook.csv")


def find_dictionaries(folder: Path) -> list[Dictionary]:
    found = [known for path in sorted(folder.glob("*.[cC][sS][vV]")) if (known := read_dictionary(path))]
    # Opening every workbook would be slow, so those are looked into only if they are named as dictionaries.
    for path in sorted(folder.glob("*[dD]ictionary*.xlsx")):
        with suppress(HarmonizeError):
            found += [
                Redcap(s) for s in sheets(path)[:1] if Redcap.signature.match(",".join(s.header).lower())
            ]
    return found


def read_dictionary(path: Path) -> Dictionary | None:
    """The dictionary that a file is, known by its header, since people rename them."""
    try:
        with path.open("rb") as file:
            head = file.read(1024)
    except OSError:
        return None  # Whoever reads that file as a table is told why it cannot be read.
    # The signatures are ASCII, so dropping every other byte does for any encoding.
    text = re.sub(rb"[^\n -~]", b"", head.replace(b"\t", b",")).decode().lower()
    lines = [line.lstrip('" ') for line in text.split("\n")[:5]]
    kinds = (kind for kind in (Redcap, Datadic, OwnCodebook) if any(map(kind.signature.match, lines)))
    return next((kind(DelimitedTable(path.name, path)) for kind in kinds), None)


def _pairs(text: str, between: str, within: str) -> dict[str, str]:
    pairs = (item.partition(within) for item in text.split(between))
    return {code.strip(): _plain(label) for code, found, label in pairs if found and code.strip()}


def _plain(label: str) -> str:
    return " ".join(unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", label)).split())
