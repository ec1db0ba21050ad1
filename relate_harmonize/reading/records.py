"""Checking that every row of a text file has the header's number of fields.

polars pads short rows, and does not see long ones when it reads only some columns. Either would put
values in the wrong column without a word.
"""

import csv
import io
import re
from collections.abc import Iterator

import numpy as np

from ..support.errors import HarmonizeError
from .layout import Layout

BLOCK = 1 << 20
LONG_ROW = 2000
LINE_FEED, RETURN, QUOTE = b'\n\r"'

Rows = tuple[np.ndarray, np.ndarray]
"""Where each row below the header starts, and whether it has a value."""


def parse(text: str, separator: str, strict: bool = False) -> Iterator[list[str]]:
    if strict and '" ' in text:
        # The csv module allows padding before a quoted field, but not after it.
        text = re.sub(rf'(?<![^\r\n{re.escape(separator)}]) *+("(?:[^"]++|"")*+") *', r"\1", text)
    return csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict
    )


def regular_rows(data: bytes, separator: str, layout: Layout) -> Rows | None:
    """The rows, or None if polars would misread one."""
    everything, offset = np.frombuffer(data, np.uint8), 0
    starts, counts, masks = [], [], np.empty((2, BLOCK), bool)
    while offset < len(data):
        found = _block_rows(data, offset, ord(separator), masks)
        if found is None:
            return None
        ends, separators = found
        starts.append(offset + np.r_[0, ends[:-1] + 1])
        counts.append(separators)
        offset += int(ends[-1]) + 1
    start, count = (np.concatenate(parts)[layout.skip :] for parts in (starts, counts))
    width = len(layout.names)
    if (count >= width).any():
        return None
    blank = re.compile(rb'[ \t\r"%b]*\n' % re.escape(separator.encode()))
    filled = np.ones(len(start), bool)
    maybe = np.flatnonzero(np.isin(everything[start], list(b' \t\r\n"' + separator.encode())))
    filled[maybe] = [not blank.match(data, at) for at in start[maybe].tolist()]
    return (start, filled) if (count[filled] == width - 1).all() else None


def _block_rows(
    data: bytes, offset: int, separator: int, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The end and the number of separators of each whole row in a block that starts on a row.

    `masks` is scratch space: fresh memory for each block would cost more than the comparisons.
    """
    block, span = np.frombuffer(data, np.uint8)[offset : offset + BLOCK], (offset, offset + BLOCK)
    is_end, is_separator = masks[:, : len(block)]
    if data.find(RETURN, *span) >= 0:
        returns = np.flatnonzero(np.equal(block, RETURN, out=is_end)[:-1])
        if (block[returns + 1] != LINE_FEED).any():
            return None
    np.equal(block, LINE_FEED, out=is_end)
    np.equal(block, separator, out=is_separator)
    if data.find(QUOTE, *span) >= 0:
        is_quote = block == QUOTE
        quotes, is_edge = np.flatnonzero(is_quote[:-1]), is_end | is_separator | is_quote
        opening, after_closing = quotes[::2], quotes[1::2] + 1
        if not (is_edge[opening - 1] | (opening == 0)).all():
            return None
        if not (is_edge[after_closing] | (block[after_closing] == RETURN)).all():
            return None
        outside = ~np.logical_xor.accumulate(is_quote)
        is_end &= outside
        is_separator &= outside
    ends = np.flatnonzero(is_end)
    if not len(ends):
        return None
    starts = np.r_[0, ends[:-1] + 1]
    if ends[-1] > LONG_ROW * len(ends):  # A call per row then costs less than summing byte by byte.
        rows = zip(starts.tolist(), ends.tolist(), strict=True)
        return ends, np.array([np.count_nonzero(is_separator[start:end]) for start, end in rows])
    return ends, np.add.reduceat(is_separator[: ends[-1] + 1].view(np.uint8), starts, dtype=np.uint16)


def rewritten(data: bytes, separator: str, layout: Layout, origin: str) -> tuple[bytes, Rows]:
    """The same rows with regular quotes and line ends, or an error that names the first ragged one."""
    width = len(layout.names)
    named = max(k for k, name in enumerate(layout.names) if name) + 1
    out = io.BytesIO()
    text = io.TextIOWrapper(out, "utf-8", newline="", write_through=True)
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    starts, filled = [], []
    try:
        for row in parse(data.decode(), separator, strict=True):
            starts.append(out.tell())
            filled.append(len(starts) > layout.skip and bool("".join(row).strip()))
            if filled[-1] and (len(row) < named or "".join(row[named:]).strip()):
                raise HarmonizeError(
                    f"Row {len(starts)} of {origin} has {len(row)} fields, but the header has {named}. "
                    f"Put double quotes around any value that holds {separator!r}, give each row every "
                    "field, and delete notes below the table."
                )
            writer.writerow(row[:width] + [""] * (width - len(row)))
    except csv.Error as error:
        raise HarmonizeError(
            f"Row {len(starts) + 1} of {origin} has a double quote that is not closed where its value ends. "
            'Close it, and write a quote inside a value as "".'
        ) from error
    return out.getvalue(), (np.array(starts[layout.skip :]), np.array(filled[layout.skip :], bool))
