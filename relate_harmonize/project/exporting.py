"""The files that a project delivers, under names that say what each is good for."""

from pathlib import Path
from tempfile import TemporaryDirectory

from ..reading.dictionaries import codebook_path
from ..reading.writing import FORMATS
from ..support.errors import HarmonizeError, listing, require_count, require_known
from ..support.files import PathLike, replacing
from ..support.progress import Progress, tracking
from .calls import Attribute, Call
from .inputs import require_not_input
from .pipeline import Pipeline
from .results import NAMES, Results

USUAL = {"format": ".csv", "draws": 20}
TABLES = ("harmonized", "draws_for_analysis", "best_guess_for_prediction")
PURPOSES = {
    "report": "For a paper's supplement. It holds no participant's data.",
    "harmonized": "The joined table as measured, with its gaps.",
    "draws_for_analysis": "Analyse this one: several imputed copies, in the layout of R's mice::as.mids.",
    "best_guess_for_prediction": "One filled table. Analysing it gives intervals that are too narrow.",
    "results": "Every result whole, for rh.load.",
}


def deliveries(pipeline: Pipeline, folder: Path) -> dict[str, Call]:
    """The call that writes each file into `folder`, by the file's name."""
    settings = USUAL | dict(pipeline.settings.get("export", {}))
    require_known(settings, USUAL, "export setting")
    require_known([suffix := settings["format"]], FORMATS, "export format")
    require_count(m := settings["draws"], "draws", least=2)
    named = {name: pipeline.named[name] for name in NAMES if name in pipeline.named}
    cohorts, imputed = named["cohorts"], named.get("imputed")
    report = Call("", "export", "report", ((folder / "report.html").as_posix(), *named.values()))
    calls = {"report.html": report}

    def add(name: str, function: str, first: object, **keywords: object) -> None:
        calls[name] = Call("", "export", function, (first, (folder / name).as_posix()), keywords)

    measured, drawn, guessed = (f"{name}{suffix}" for name in TABLES)
    add(measured, "write_table", cohorts)
    if imputed:
        draws = Call(f"imputed.long_draws({m})", "draws", ".long_draws", (imputed, m))
        add(drawn, "write_table", draws, variables=Attribute("cohorts.variables", cohorts))
        add(guessed, "write_table", Attribute("imputed.filled", imputed), status=True)
    add("results.zip", "save", named)
    return calls


def targets(folder: Path) -> list[Path]:
    """Every file that an export may write. The next one replaces or removes them all."""
    tables = [folder / f"{name}{suffix}" for name in TABLES for suffix in FORMATS]
    return [folder / "report.html", folder / "results.zip", *tables, *map(codebook_path, tables)]


def export(results: Results, folder: PathLike, overwrite: bool, progress: Progress) -> None:
    """Bring every result up to date and write the files, all or none, so that old and new never mix."""
    folder = Path(folder).expanduser()
    paths = targets(folder)
    deliveries(results.pipeline, folder)  # Refuses faulty settings before the long work.
    for path in paths:
        require_not_input(path, results.project.sources)
    if not overwrite and (existing := [path.name for path in paths if path.exists()]):
        raise HarmonizeError(
            f"{folder} already holds {listing(existing)}. Choose another folder, or overwrite."
        )
    results.complete(progress)
    # `replacing` makes the folder, explains a full disk, and puts the report in place last.
    with (
        replacing(folder / "report.html") as report,
        TemporaryDirectory(prefix=".partial-", dir=folder) as scratch,
    ):
        calls = deliveries(results.pipeline, Path(scratch))
        with tracking(progress, len(calls), "Writing files") as advance:
            for call in calls.values():
                call.make(lambda node: results.compute(node, progress), progress)
                advance()
        for earlier in paths:
            if not (Path(scratch) / earlier.name).exists():
                earlier.unlink(missing_ok=True)
        for file in Path(scratch).iterdir():
            file.replace(report if file.name == "report.html" else folder / file.name)
