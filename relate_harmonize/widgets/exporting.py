"""The Export panel: the report, the data, and a notebook that makes them again."""

from pathlib import Path

from ipywidgets import DOMWidget

from ..project.exporting import PURPOSES, USUAL, deliveries, export, targets
from ..project.pipeline import Pipeline
from .clickable import Clickable
from .controls import action, row, show
from .fields import Choice, Entry
from .markup import NOTHING, join, notice, opener, rows_table, tag
from .panel import Panel, State
from .picker import Picker

FORMATS = {
    "CSV": {},
    "Excel": {"format": ".xlsx"},
    "SPSS": {"format": ".sav"},
    "Stata": {"format": ".dta"},
    "Parquet": {"format": ".parquet"},
}


class ExportPanel(Panel):
    """`ExportPanel(cohorts, related, imputed)`, or whichever of those there are."""

    title = "Export"
    purpose = "Write the report, and the data with their codebooks. Steps that are out of date run again."
    _exported: tuple[Path, object] | None = None

    def build(self) -> list[DOMWidget]:
        desk = self.desk
        settings = self.fields(
            lambda: desk.settings("export"),
            lambda values: desk.take("export", values),
            Choice("Format of the data", FORMATS),
            Entry("Imputed draws", "draws", str(USUAL["draws"]), int),
        )
        self.files = Clickable(desk.guard)
        self.button = action(desk, "Export", self.choose_folder, primary=True)
        self.notebook = action(desk, "Export as notebook", self.choose_notebook)
        return [settings, row(self.button, self.notebook), self.files]

    def state(self) -> State:
        if self._exported is None:
            return "open"
        return "done" if self._exported[1] == _content(self.desk.results.pipeline) else "stale"

    def advice(self) -> str:
        if self.state() == "done":
            return "Save the project too, so that you or a colleague can rerun it."
        return "Press “Export” and name a folder."

    def choose_folder(self) -> None:
        def chosen(folder: Path) -> None:
            self.desk.write(targets(folder), lambda: self.export(folder))

        self.desk.dialog = Picker(
            self.desk, "Name a folder for the results", "save", chosen, name="results"
        ).widget

    def export(self, folder: Path) -> None:
        self.desk.look_at_files()
        results = self.desk.results

        def then(_: None) -> None:
            self._exported = folder, _content(results.pipeline)
            self.desk.say(
                "good", f"Exported to {folder.name}. ", opener("Open the report", folder / "report.html")
            )

        self.desk.start("Exporting", lambda job: export(results, folder, True, job.progress), then)

    def choose_notebook(self) -> None:
        def write(path: Path) -> None:
            self.project.to_notebook(path)
            self.desk.say("good", f"Wrote {path.name}. ", opener("Open the notebook", path))

        def chosen(path: Path) -> None:
            self.desk.write([path], lambda: write(path))

        picker = Picker(
            self.desk, "Export as notebook", "save", chosen, suffixes=[".ipynb"], name="steps.ipynb"
        )
        self.desk.dialog = picker.widget

    def refresh(self) -> None:
        super().refresh()
        self.button.disabled = self.desk.worker.job is not None
        show(self.notebook, not self.desk.results.given)
        state, folder = self.state(), self._exported[0] if self._exported else Path()
        lines = [
            (
                opener(name, folder / name) if state == "done" and name.endswith((".html", ".csv")) else name,
                PURPOSES[Path(name).stem],
            )
            for name in deliveries(self.desk.results.pipeline, folder)
        ]
        words = f"Out of date: the project has changed since the files in {folder.name} were written."
        warning = notice("warning", words) if state == "stale" else NOTHING
        privacy = tag(
            "p.hint", "All but the report hold participants' rows. Keep them as you keep the studies' files."
        )
        self.files.value = join([warning, rows_table(["File", "What it is for"], lines), privacy])


def _content(pipeline: Pipeline) -> object:
    return pipeline.calls, pipeline.settings.get("export", {})
