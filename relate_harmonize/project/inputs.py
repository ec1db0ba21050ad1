"""The files that a project reads: noticing that one changed, and never writing over one."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..reading import SUFFIXES
from ..support.errors import HarmonizeError


def _parts(source: Any) -> Iterator[Any]:
    """Each table's file or frame."""
    if isinstance(source, Mapping):
        for part in source.values():
            yield from _parts(part)
    elif isinstance(source, Path) and source.is_dir():
        with suppress(OSError):
            yield from sorted(file for file in source.iterdir() if file.suffix.lower() in SUFFIXES)
    else:
        yield source


def file_stamp(path: Path) -> tuple[object, ...]:
    """Changes when the file does."""
    try:
        stat = path.stat()
    except OSError:
        return (path,)
    return path, stat.st_size, stat.st_mtime_ns


def stamp(sources: Mapping[str, Any]) -> object:
    return [
        (study, [file_stamp(part) if isinstance(part, Path) else id(part) for part in _parts(source)])
        for study, source in sources.items()
    ]


def require_not_input(path: Path, sources: Mapping[str, Any]) -> None:
    """Refuse to replace a study's file, or to put a table where it would be read as one of a study's."""
    places = (path.resolve(), path.resolve().parent) if path.suffix.lower() in SUFFIXES else ()
    for study, source in sources.items():
        if isinstance(source, Mapping):
            for part in source.values():
                require_not_input(path, {study: part})
        elif isinstance(source, Path) and source.resolve() in places:
            raise HarmonizeError(
                f"{path} is among the files of study {study!r}, which are never changed. "
                "Choose another name or folder."
            )
