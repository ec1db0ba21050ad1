"""`Project`: the studies' files, the map, the settings and the seed, and the file that holds them."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ..mapping import VariableMap, read_map
from ..support.errors import HarmonizeError, require_count, require_known
from ..support.files import PathLike, replacing
from ..support.progress import Progress
from .formats import require_format
from .pipeline import STEPS

if TYPE_CHECKING:
    from .results import Results

SUFFIX = ".rhproj"
FORMAT, VERSION = "relate-harmonize project", 1


@dataclass(frozen=True, eq=False)
class Project:
    """Everything that decides a result, but no participant's data.

    Parameters
    ----------
    sources : dict
        Each study's file or folder, or a dict of those by table name.
    vmap : VariableMap, optional
    settings : dict
        The steps to take, each with the keywords of its function. Harmonizing is always a step.
    seed : int
    map_file : path, optional
        Read when no `vmap` is given. A saved project refers to it for as long as it equals `vmap`, and
        otherwise holds the map itself.

    Examples
    --------
    >>> import relate_harmonize as rh
    >>> folder = getfixture("tmp_path")
    >>> example = rh.example_studies(folder, participants=40)
    >>> Project(example.sources, map_file=example.map_path).save(folder / "example.rhproj")
    >>> Project.open(folder / "example.rhproj").run(progress=False).cohorts.studies
    ['ADNI', 'AIBL']
    """

    sources: Mapping[str, Any] = field(default_factory=dict)
    vmap: VariableMap | None = None
    settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    seed: int = 0
    map_file: PathLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.sources, Mapping):
            raise HarmonizeError(
                'Give the studies as a dict of name to source, such as {"AIBL": "data/aibl"}.'
            )
        require_known(self.settings, STEPS, "step")
        require_count(self.seed, "seed", least=0)
        # Absolute, so that they hold wherever the project is saved and whatever the working folder becomes.
        object.__setattr__(self, "sources", _each_path(self.sources, absolute))
        object.__setattr__(self, "seed", int(self.seed))
        object.__setattr__(self, "map_file", self.map_file and absolute(self.map_file))
        if (vmap := self.map_file if self.vmap is None else self.vmap) is not None:
            object.__setattr__(self, "vmap", read_map(vmap))

    def with_step(self, step: str, settings: Mapping[str, Any] | None) -> Project:
        """A copy that takes `step` with these settings or, given None, leaves it out."""
        steps = {**self.settings, step: settings}
        return replace(self, settings={name: kept for name in STEPS if (kept := steps.get(name)) is not None})

    def run(
        self, folder: PathLike | None = None, overwrite: bool = False, progress: Progress = True
    ) -> Results:
        """Take every step. With a `folder`, also write the report and the data there."""
        from .exporting import export
        from .results import Results

        results = Results(self)
        if folder is not None:
            export(results, folder, overwrite, progress)
        results.complete(progress)
        return results

    def to_notebook(self, path: PathLike) -> None:
        """Write a notebook of the plain calls that `run` makes."""
        from .notebook import write_notebook

        write_notebook(self, absolute(path))

    def save(self, path: PathLike) -> None:
        """Write the project as JSON, with paths relative to it."""
        text = json.dumps(self.contents(absolute(path).parent), indent=1, ensure_ascii=False)
        with replacing(path) as scratch:
            scratch.write_text(text + "\n", encoding="utf-8")

    @classmethod
    def open(cls, path: PathLike) -> Project:
        """Read a project file. It can only name this package's steps, so opening it runs no code."""
        try:
            contents = json.loads(absolute(path).read_bytes())
        except OSError as error:
            raise HarmonizeError(f"Could not read {path}: {error.strerror}. Check its name.") from error
        except ValueError as error:
            raise HarmonizeError(f"{path} is not a project's JSON: {error}. Correct it.") from error
        return cls.from_contents(contents, absolute(path))

    def contents(self, folder: Path, link_map: bool = True) -> dict[str, Any]:
        """What the file holds, when it lies in `folder`."""

        def refuse(source: object) -> None:
            raise HarmonizeError(
                f"A project refers to files, but one study is a {type(source).__name__}. "
                "Write it with rh.write_table, and give that file as its source."
            )

        try:
            settings = json.loads(json.dumps(self.settings, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise HarmonizeError(f"A project's settings must be plain JSON values: {error}.") from error
        kept: Any = None
        if link_map and self.map_file and self.map_is_in_file():
            kept = relative(self.map_file, folder)
        elif self.vmap is not None:
            kept = {name: _records(sheet) for name, sheet in self.vmap.sheets.items()}
        sources = _each_path(self.sources, lambda path: relative(path, folder), refuse)
        header = {"format": FORMAT, "version": VERSION}
        return header | {"sources": sources, "seed": self.seed, "settings": settings, "map": kept}

    @classmethod
    def from_contents(cls, contents: Any, path: Path) -> Project:
        require_format(contents, FORMAT, VERSION, path)
        require_known(contents, ("format", "version", "sources", "seed", "settings", "map"), "project entry")
        sources, settings, kept = (
            contents.get("sources", {}),
            contents.get("settings", {}),
            contents.get("map"),
        )
        _require(isinstance(sources, dict), path, "sources", '{"Study A": "a.csv"}')
        _require(_all_are(dict, settings), path, "settings", '{"impute": {"method": "mice"}}')
        vmap = None
        if kept is not None and not isinstance(kept, str):
            rows = _all_are(list, kept) and all(
                isinstance(row, dict) for rows in kept.values() for row in rows
            )
            _require(rows, path, "map", '"map.xlsx"')
            vmap = read_map(kept)
        sources = _each_path(sources, lambda source: _beside(path, source))
        map_file = _beside(path, kept) if isinstance(kept, str) else None
        return cls(sources, vmap, settings, contents.get("seed", 0), map_file)

    @cached_property
    def map_text(self) -> tuple[str, ...]:
        """Equal for equal maps, and quick to compare."""
        return () if self.vmap is None else _text(self.vmap)

    @property
    def state(self) -> object:
        """Equal for projects that say the same."""
        return _each_path(self.sources, str, id), self.map_text, {"harmonize": {}, **self.settings}, self.seed

    def map_is_in_file(self) -> bool:
        try:
            return self.map_file is not None and _text(read_map(self.map_file)) == self.map_text
        except HarmonizeError:
            return False


def absolute(path: PathLike) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))


def relative(path: PathLike, folder: Path) -> str:
    """With forward slashes, to suit every system. A path on another drive stays absolute."""
    path = Path(path)
    # The system follows a link before it follows `..`, so the way must start from the real folder.
    inside = path.is_relative_to(folder)
    start, end = (folder, path) if inside else (folder.resolve(), path.parent.resolve() / path.name)
    return Path(os.path.relpath(end, start) if start.drive == end.drive else end).as_posix()


def _beside(project: Path, path: str) -> Path:
    """The inverse of `relative`."""
    return (project.parent.resolve() if path.startswith("..") else project.parent) / Path(path).expanduser()


def _each_path(source: Any, change: Callable[[Any], Any], other: Callable[[Any], Any] = lambda s: s) -> Any:
    if isinstance(source, Mapping):
        return {str(name): _each_path(part, change, other) for name, part in source.items()}
    return change(source) if isinstance(source, str | os.PathLike) else other(source)


def _text(vmap: VariableMap) -> tuple[str, ...]:
    return tuple(sheet.write_csv() for sheet in vmap.sheets.values())


def _records(sheet: pl.DataFrame) -> list[dict[str, str]]:
    """Only the first row lists its empty cells, which keeps the columns and their order."""
    rows = sheet.to_dicts()
    return rows[:1] + [{name: cell for name, cell in row.items() if cell is not None} for row in rows[1:]]


def _all_are(kind: type, values: object) -> bool:
    return isinstance(values, dict) and all(isinstance(value, kind) for value in values.values())


def _require(holds: bool, path: Path, entry: str, example: str) -> None:
    if not holds:
        raise HarmonizeError(f'{path.name} has a faulty "{entry}". Write it like {example}.')
