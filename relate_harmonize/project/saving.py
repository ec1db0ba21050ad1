"""Results on disk: one zip of JSON and Parquet, which never holds code."""

import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .. import __version__
from ..support.errors import HarmonizeError
from ..support.files import PathLike, replacing
from .formats import STORED_TYPES, require_format

FORMAT, VERSION = "relate-harmonize results", 1
CONTENTS = "contents.json"


def save(result: Any, path: PathLike) -> None:
    """Write a result whole, with its inputs, so that `load` gives it back.

    The file holds participants' rows: keep it where the studies' files may be kept.

    Parameters
    ----------
    result : a result of this package, or a list or dict of them
    path : path
        By convention it ends in `.zip`. An earlier file stays intact until the new one is complete.

    Examples
    --------
    >>> import tempfile, relate_harmonize as rh
    >>> cohorts = rh.Cohorts.from_frame(pl.DataFrame({"study": ["A", "B"], "sbp": [120.5, None]}))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(cohorts, f"{folder}/cohorts.zip")
    ...     load(f"{folder}/cohorts.zip").frame.equals(cohorts.frame)
    True
    """
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        packer = _Packer(archive)
        root = packer.pack(result)
        header = {"format": FORMAT, "version": VERSION, "written_by": __version__}
        contents = json.dumps({**header, "objects": packer.objects, "root": root}, allow_nan=False)
        archive.writestr(CONTENTS, contents, zipfile.ZIP_DEFLATED)


def load(path: PathLike) -> Any:
    """Read what `save` wrote, in this release or an earlier one."""
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            contents = json.loads(archive.read(CONTENTS))
            require_format(contents, FORMAT, VERSION, path)
            objects: list[Any] = []
            for record in contents["objects"]:
                objects.append(_rebuild(record, objects, archive))
            return _unpack(contents["root"], objects)
    except HarmonizeError:
        raise
    except OSError as error:
        raise HarmonizeError(f"Could not read {path}: {error.strerror}. Check its name.") from error
    except (zipfile.BadZipFile, LookupError, TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise HarmonizeError(
            f"{path} is damaged, or was not written by rh.save ({error}). Save the result again."
        ) from error


class _Packer:
    """Lists each table, array and dataclass once, after its parts, however many results share it."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.objects: list[dict[str, Any]] = []
        # Holding each object keeps its id from passing to another.
        self.seen: dict[int, tuple[int, object]] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self.pack(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.pack(list(value))}
        if isinstance(value, Mapping):
            return {"dict": [[self.pack(key), self.pack(item)] for key, item in value.items()]}
        if id(value) not in self.seen:
            self.objects.append(self._record(value))
            self.seen[id(value)] = len(self.objects) - 1, value
        return {"object": self.seen[id(value)][0]}

    def _record(self, value: Any) -> dict[str, Any]:
        if isinstance(value, pl.DataFrame):
            return {"table": self._parquet(value)}
        if isinstance(value, np.ndarray):
            flat = pl.DataFrame({"value": value.ravel()})
            return {"array": self._parquet(flat), "dtype": value.dtype.str, "shape": value.shape}
        name = type(value).__name__
        if not is_dataclass(value) or name not in STORED_TYPES or type(value) is not _stored_type(name):
            raise HarmonizeError(
                f"rh.save cannot store a {name}. Give it results of this package, such as Cohorts."
            )
        return {"type": name, "fields": {f.name: self.pack(getattr(value, f.name)) for f in fields(value)}}

    def _parquet(self, frame: pl.DataFrame) -> str:
        name = f"{len(self.objects)}.parquet"
        # Through memory, so that a full disk is Python's OSError and not one of polars' own.
        frame.write_parquet(buffer := BytesIO())
        self.archive.writestr(name, buffer.getbuffer())
        return name


def _stored_type(name: str) -> type:
    return getattr(import_module(f"..{STORED_TYPES[name]}", __package__), name)


def _rebuild(record: dict[str, Any], objects: list[Any], archive: zipfile.ZipFile) -> Any:
    if "table" in record:
        return pl.read_parquet(archive.read(record["table"]))
    if "array" in record:
        flat = pl.read_parquet(archive.read(record["array"])).to_series().to_numpy()
        return flat.astype(record["dtype"]).reshape(record["shape"])
    values = {name: _unpack(value, objects) for name, value in record["fields"].items()}
    return _stored_type(record["type"])(**values)


def _unpack(value: Any, objects: list[Any]) -> Any:
    match value:
        case list():
            return [_unpack(item, objects) for item in value]
        case {"float": text}:
            return float(text)
        case {"tuple": items}:
            return tuple(_unpack(items, objects))
        case {"dict": pairs}:
            return dict(_unpack(pairs, objects))
        case {"object": number}:
            return objects[number]
    return value
