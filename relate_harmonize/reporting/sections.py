"""What the report says of each result."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import metadata
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from ..analysis import Distributions, compare_distributions
from ..batch import centring_figures
from ..cohorts import Cohorts, Step
from ..evaluation import Evaluation
from ..figures.missingness import missingness_map
from ..harmonization import Findings
from ..imputation import Imputed
from ..mapping import VariableMap
from ..mapping.format import FIRST_ROW
from ..support.display import Summarized
from ..support.progress import Progress
from .methods import describe_methods
from .privacy import Censor
from .typesetting import flattened

LIBRARIES = ("relate-harmonize", "polars", "pandera", "numpy", "scipy", "numba", "statsmodels", "matplotlib")
STEP_TITLES = {
    "harmonize": "Harmonization",
    "centre_batches": "Batch correction",
    "drop_sparse": "Mostly empty variables and rows",
    "filter": "Selection of rows",
    "select": "Selection of variables",
    "impute": "Filling with best guesses",
}
STEP_CAPTIONS = {
    "harmonize": {
        "flow": "Exclusions",
        "variables": "The map: variables",
        "rules": "The map: rules",
        "settings": "The map: settings",
        "findings": "Findings of the checks",
        "inputs": "Input files and their checksums",
    },
    "centre_batches": {
        "targets": "Grand medians of the reference controls",
        "set_aside": "Values set aside",
    },
    "drop_sparse": {"variables": "Variables dropped", "rows": "Rows dropped"},
}


@dataclass(frozen=True)
class Section:
    title: str
    notes: Sequence[str] = ()
    tables: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    figures: Mapping[str, Figure] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)


def build_sections(results: Sequence[Summarized], progress: Progress) -> list[Section]:
    """The methods, the data (by default the first result's), each result, and the software."""
    found = (each if isinstance(each, Cohorts) else getattr(each, "cohorts", None) for each in results)
    tables = [cohorts for cohorts in found if cohorts is not None]
    if tables and not any(isinstance(each, Cohorts) for each in results):
        results = [tables[0], *results]
    censor = Censor(tables, [each for each in results if isinstance(each, VariableMap)])
    sections, told = [], list[Step]()
    for result in results:
        if isinstance(result, Cohorts):
            steps = [step for step in result.steps if step not in told]
            told += steps
            sections += [_data(result), *_steps(result, steps)]
        else:
            sections.append(_result(result))
        if isinstance(result, Imputed) and not any(isinstance(each, Distributions) for each in results):
            sections.append(_result(compare_distributions(result, progress=progress)))
    methods = Section("Methods", describe_methods(told, results))
    return [_censored(section, censor) for section in (methods, *sections, _software())]


def _censored(section: Section, censor: Censor) -> Section:
    """Withhold each setting that names participants, also where a note quotes it."""
    settings, notes = dict(flattened(section.settings)), list(section.notes)
    for name, text in settings.items():
        settings[name] = censor.text(text)
        notes = [note.replace(text, settings[name]) for note in notes]
    tables = {caption: censor.table(table) for caption, table in section.tables.items()}
    return replace(section, notes=notes, tables=tables, settings=settings)


def _result(result: Any) -> Section:
    summary = result.summary()
    tables = dict(summary.tables)
    if isinstance(result, Evaluation) and result.ranks.height > result.overall.height > 1:
        tables["Strategies in each condition"] = result.ranks
    if isinstance(result, Findings):
        # Their messages quote the cells that failed, and those belong to single participants.
        tables = {"Findings": result.table.drop("message")}
    figures = result.figures() if hasattr(result, "figures") else {}
    settings = getattr(result, "settings", {})
    return Section(
        summary.title, summary.notes, tables, figures, settings if isinstance(settings, Mapping) else {}
    )


def _data(cohorts: Cohorts) -> Section:
    section = _result(cohorts)
    shown = [variable for variable in cohorts.variables.values() if not variable.rate_of]
    if not shown:
        return section
    missingness = cohorts.missingness.filter(pl.col("variable").is_in([variable.name for variable in shown]))
    gaps = missingness.group_by("variable", maintain_order=True).agg(
        pl.col("missing").sum(),
        percent=(100 * pl.col("missing").sum() / pl.col("cells").sum()).round(1).fill_nan(None),
        not_collected_in=pl.col("study").filter(pl.col("share") == 1),
    )
    described = pl.DataFrame(
        [(variable.name, variable.label, variable.type, variable.unit) for variable in shown],
        schema=dict.fromkeys(("variable", "label", "type", "unit"), pl.String),
        orient="row",
    )
    variables = described.join(gaps, on="variable", maintain_order="left")
    figures = {"Share of values missing, by study and variable": missingness_map(missingness)}
    return replace(section, tables={**section.tables, "Variables and their gaps": variables}, figures=figures)


def _steps(cohorts: Cohorts, steps: Sequence[Step]) -> Iterator[Section]:
    for step in steps:
        if step.name in STEP_TITLES:
            captions = STEP_CAPTIONS.get(step.name, {})
            tables = {caption: step.tables[name] for name, caption in captions.items() if name in step.tables}
            if step.name == "harmonize":
                # Findings cite the map by its spreadsheet rows.
                rules = step.tables["rules"].with_row_index("row", FIRST_ROW).cast(pl.String)
                tables[captions["rules"]] = rules
            if step.name == "centre_batches":
                corrections = step.tables["corrections"].select("variable", "correction", Batch="batch")
                tables["Correction of each batch"] = corrections.pivot("variable", values="correction")
            settings = dict(step.settings)
            notes = settings.pop("notes", ())
            yield Section(STEP_TITLES[step.name], notes, tables, _step_figures(cohorts, step), settings)


def _step_figures(cohorts: Cohorts, step: Step) -> Mapping[str, Figure]:
    if step.name != "centre_batches":
        return {}
    while cohorts.parent is not None and cohorts.steps[-1] is not step:
        cohorts = cohorts.parent
    return centring_figures(cohorts) if cohorts.parent is not None else {}


def _software() -> Section:
    versions = {"Python": platform.python_version(), **{name: metadata.version(name) for name in LIBRARIES}}
    table = pl.DataFrame({"software": list(versions), "version": list(versions.values())})
    return Section("Software", tables={"Versions that made this report": table})
