"""The `relate-harmonize` command."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from . import __version__
from .support.errors import HarmonizeError

MAP_HAS_ERRORS, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    # JupyterLab's options start at the first dash, so that `--port 9000` is not taken for a folder.
    options = [k for k, word in enumerate(argv) if word.startswith("-") and word not in ("-h", "--help")]
    end = options[0] if options and argv[0] == "example" else len(argv)
    arguments = _parser().parse_args(argv[:end], Namespace(lab_options=argv[end:]))
    try:
        return int(arguments.command(arguments))
    except HarmonizeError as error:
        print(f"relate-harmonize: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _parser() -> ArgumentParser:
    parser = ArgumentParser("relate-harmonize", description="Harmonize, relate and impute cohort studies.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    run = commands.add_parser("run", help="rerun a project, and write its report and data")
    run.add_argument("project", type=Path)
    run.add_argument("--out", type=Path, help="the folder to write; by default PROJECT_results, beside it")
    run.add_argument("--overwrite", action="store_true", help="replace an earlier run's files")
    run.set_defaults(command=_run)

    check = commands.add_parser("check", help="validate a map: exits with 1 if it has errors")
    check.add_argument("map", type=Path, help="a workbook, a folder of CSV files, or a project")
    check.add_argument("studies", nargs="*", metavar="STUDY=PATH", help="also check it against these files")
    check.add_argument("--strict", action="store_true", help="fail on warnings too")
    check.set_defaults(command=_check)

    example = commands.add_parser(
        "example", help="open the Workbench on simulated studies", epilog="Further options go to JupyterLab."
    )
    example.add_argument("folder", nargs="?", type=Path, help="where to write them")
    example.set_defaults(command=_example)
    return parser


def _run(arguments: Namespace) -> int:
    from .project import Project

    path = arguments.project
    folder = arguments.out or path.with_name(f"{path.stem}_results")
    Project.open(path).run(folder, arguments.overwrite, progress=sys.stderr.isatty())
    print(f"Wrote {folder / 'report.html'} and the data beside it.")
    return 0


def _check(arguments: Namespace) -> int:
    from .harmonization import check_map
    from .project import SUFFIX, Project

    path = arguments.map
    project = Project.open(path) if path.suffix.lower() == SUFFIX else Project(map_file=path)
    if project.vmap is None:
        raise HarmonizeError(
            f"{path} has no map yet. Draft or open one in the Workbench, and save the project."
        )
    sources = dict(project.sources)
    for study in arguments.studies:
        name, _, source = study.partition("=")
        if not name or not source:
            raise HarmonizeError(f"{study!r} names no study and file. Write it like AIBL=data/aibl.")
        sources[name] = source
    table = check_map(project.vmap, sources or None, progress=sys.stderr.isatty()).table
    for found in table.iter_rows(named=True):
        parts = (found["row"] and f"{found['sheet']} row {found['row']}", found["study"])
        place = ", ".join(filter(None, parts)) or "map"
        print(f"{found['severity']} [{found['code']}] {place}: {found['message']}")
    errors, warnings = ((table["severity"] == severity).sum() for severity in ("error", "warning"))
    print(f"{path}: errors {errors}, warnings {warnings}.")
    return MAP_HAS_ERRORS if errors or (warnings and arguments.strict) else 0


def _example(arguments: Namespace) -> int:
    from jupyterlab.labapp import LabApp

    from .project import SUFFIX
    from .project.example import FOLDER, example_project

    folder = (arguments.folder or Path(FOLDER)).expanduser().absolute()
    path = folder / f"example{SUFFIX}"
    if not path.exists():
        example_project(folder).save(path)
    options = [
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{path.name}",
        *(["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    theirs = {option.partition("=")[0] for option in arguments.lab_options}
    LabApp.launch_instance([o for o in options if o.partition("=")[0] not in theirs] + arguments.lab_options)
    return 0
