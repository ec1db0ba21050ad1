"""`report`: one HTML file from whichever results it is given."""

import os
from datetime import date
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from .. import __version__
from ..figures.canvas import to_svg
from ..support.display import Summarized
from ..support.errors import HarmonizeError
from ..support.files import PathLike, replacing
from ..support.progress import Progress
from .sections import build_sections
from .typesetting import typeset


def report(
    path: PathLike,
    *results: Summarized | None,
    title: str = "Harmonization report",
    progress: Progress = True,
) -> Path:
    """Write a supplement for a paper: methods, data, results, settings and versions.

    The file needs no network and runs no script. It holds no participant's id or row.

    Parameters
    ----------
    path : path
        An `.html` file. An earlier report is replaced only once the new one is whole.
    *results
        Cohorts, and the results of `check_map`, `table_one`, `relate`, `impute`, `evaluate`, `pool` and the
        comparisons, in the order to print them. None is skipped.
    title : str
    progress : bool or function of (done, total, label)
        For the draws that the figures of an imputation need.

    Examples
    --------
    >>> import polars as pl, relate_harmonize as rh
    >>> cohorts = rh.Cohorts.from_frame(pl.DataFrame({"study": [*"AAABBB"], "age": range(70, 76)}))
    >>> written = report(getfixture("tmp_path") / "report.html", cohorts, rh.table_one(cohorts))
    >>> "Table 1: participants by study" in written.read_text(encoding="utf-8")
    True
    """
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm"):
        raise HarmonizeError(
            "Name the report's file first, ending in .html: rh.report('report.html', cohorts)."
        )
    given = list(dict.fromkeys(_checked(result) for result in results if result is not None))
    if not given:
        raise HarmonizeError(
            "There is nothing to report. Pass Cohorts, or any result, after the file's name."
        )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"typeset": typeset, "svg": lambda f: Markup(to_svg(f))}
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    page = template.render(
        title=title, sections=build_sections(given, progress), version=__version__, today=date.today()
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
    return Path(path).expanduser()


def _checked(result: object) -> Summarized:
    if not isinstance(result, Summarized):
        raise HarmonizeError(
            f"A report cannot hold a {type(result).__name__}. Pass Cohorts, and results such as those of "
            "rh.impute, each as its own argument."
        )
    return result
