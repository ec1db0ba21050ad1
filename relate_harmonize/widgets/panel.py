"""What every panel is made of: forms for a step's settings, and views of its result."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

from ipywidgets import DOMWidget
from markupsafe import Markup

from ..project import Project, Results
from ..project.results import NAMES
from ..support.errors import HarmonizeError
from ..support.progress import Progress
from .clickable import Clickable
from .controls import action, column, row, set_class, show
from .desk import Desk
from .fields import Entry, Field, Form, Settings
from .frame import Frame
from .markup import NOTHING, join, notice, result_html, tag
from .worker import Job

State = Literal["open", "done", "stale", "faulty"]
GIVEN_AS = {"Cohorts": "cohorts", "Related": "related", "Imputed": "imputed", "Evaluation": "checked"}


def _result(name: str) -> Any:
    # Through `following`, which also notices a file that has changed on disk.
    return property(lambda self: getattr(self.desk.results.following(self.project), name))


class Shown:
    """Displays in a notebook, and has the project and its up-to-date results as attributes."""

    desk: Desk
    frame: Frame
    cohorts, related, imputed, checked, table_one, pooled = map(_result, NAMES)

    @property
    def project(self) -> Project:
        return self.desk.project

    @property
    def vmap(self) -> Any:
        return self.project.vmap

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        # A widget's own text would put the whole page into the saved notebook.
        return self.frame.widget._repr_mimebundle_(**options) | {"text/plain": type(self).__name__}


def desk_for(inputs: Sequence[Any]) -> Desk:
    """A desk on the user's own objects, which may come in any order."""
    parts: dict[str, Any] = {}
    given: dict[str, Any] = {}
    for value in inputs:
        kind = type(value).__name__
        if isinstance(value, Project | Desk):
            return value if isinstance(value, Desk) else Desk(value)
        if isinstance(value, Mapping) or kind == "VariableMap":
            parts["vmap" if kind == "VariableMap" else "sources"] = value
        elif kind in GIVEN_AS:
            given = {"cohorts": getattr(value, "cohorts", value)} | given | {GIVEN_AS[kind]: value}
        else:
            raise HarmonizeError(
                f"A panel cannot start from a {kind}. Give it a Project, a dict of sources, a map, or "
                "results such as rh.Cohorts.from_frame(df, study=...)."
            )
    return Desk(Project(**parts), given)


class Panel(Shown):
    """One stage. Its widgets are built when it is first shown."""

    title: ClassVar[str]
    purpose: ClassVar[str]
    makes: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *inputs: Any) -> None:
        self.desk = desk_for(inputs)
        self.parts: list[Form | ResultView] = []

    @cached_property
    def widget(self) -> DOMWidget:
        heading = Clickable(self.desk.guard)
        heading.value = join([tag("h2", self.title), tag("p.hint", self.purpose)])
        return column(heading, *self.build()).add_class("rh-page")

    @cached_property
    def frame(self) -> Frame:  # type: ignore[override]
        """The panel on its own."""
        self.desk.on_change.append(self.refresh)
        frame = Frame(self.desk, self.advice)
        frame.body.children = [self.widget]
        self.desk.guard(self.desk.look_at_files)
        return frame

    def build(self) -> list[DOMWidget]:
        raise NotImplementedError

    def advice(self) -> str:
        """What to do next."""
        raise NotImplementedError

    def refresh(self) -> None:
        for part in self.parts:
            part.refresh()

    def state(self) -> State:
        results = self.desk.results
        if any(map(results.is_outdated, self.makes)):
            return "stale"
        return "done" if any(getattr(results, name) is not None for name in self.makes) else "open"

    def variables(self, wanted: Callable[[Any], bool] = lambda variable: True) -> list[str]:
        """The joined table's variables that a model can use."""
        cohorts = self.desk.results.cohorts
        found = cohorts.variables.values() if cohorts else ()
        return [v.name for v in found if v.is_modelled and not v.rate_of and wanted(v)]

    def form(self, step: str, *fields: Field) -> DOMWidget:
        """Fields for a step's settings."""
        desk = self.desk
        return self.fields(partial(desk.settings, step), partial(desk.configure, step), *fields)

    def fields(
        self, get: Callable[[], Settings], put: Callable[[Settings], None], *fields: Field
    ) -> DOMWidget:
        self.parts.append(form := Form(self.desk.guard, get, put, fields))
        return form.widget

    def seed_field(self) -> DOMWidget:
        return self.fields(
            lambda: {"seed": self.project.seed},
            lambda values: self.desk.change(seed=values.get("seed", 0)),
            Entry("Random seed of the project", "seed", "0", int),
        )

    def result(self, step: str, name: str, verb: str, title: str, **options: Any) -> "ResultView":
        self.parts.append(view := ResultView(self.desk, step, name, verb, title, **options))
        return view


def described(result: Any, progress: Progress, leading: int = 0) -> Markup:
    return result_html(result.summary(), result.figures() if hasattr(result, "figures") else {}, leading)


class ResultView:
    """The button that takes a step, and what came of it. Figures are drawn by the worker too."""

    def __init__(
        self,
        desk: Desk,
        step: str,
        name: str,
        verb: str,
        title: str,
        draw: Callable[[Any, Progress], Markup] = described,
        ready: Callable[[], None] = lambda: None,
    ) -> None:
        self.desk, self.step, self.name, self.verb, self.title = desk, step, name, verb, title
        self.draw, self.ready = draw, ready
        self.button = action(desk, verb, self.run, primary=True)
        self.remove = action(desk, "Leave this step out", lambda: desk.leave_out(step))
        self.warning, self.html = Clickable(desk.guard), Clickable(desk.guard)
        self.widget = column(row(self.button, self.remove), self.warning, self.html)
        self._drawn = self._tried = None

    def run(self) -> None:
        """The step joins the project once it has worked: one that failed or was cancelled stays out."""
        self.ready()
        desk = self.desk
        self._start(
            self.title, desk.following(desk.project.with_step(self.step, desk.settings(self.step))), True
        )

    def _start(self, title: str, results: Results, take: bool) -> None:
        def work(job: Job) -> tuple[Any, Markup]:
            self._tried = result = results.compute(results.pipeline.named[self.name], job.progress)
            job.progress(0, 0, "Drawing")
            return result, self.draw(result, job.progress)

        def then(outcome: tuple[Any, Markup]) -> None:
            self._drawn, self.html.value = outcome
            if take:
                self.desk.take(self.step)

        self.desk.start(title, work, then)

    def refresh(self) -> None:
        desk = self.desk
        result = getattr(desk.results, self.name)
        if result is not None and result is not self._tried and not desk.worker.job:
            self._tried = result
            self._start("Drawing", desk.results, False)
        outdated = desk.results.is_outdated(self.name)
        words = f"Out of date: something that this came from has changed. Press “{self.verb}” again."
        self.warning.value = notice("warning", words) if outdated and not desk.worker.job else NOTHING
        show(self.html, outdated or result is not None)
        set_class(self.html, "outdated", result is not self._drawn)
        show(self.remove, self.step != "harmonize" and self.step in desk.project.settings)
        self.button.disabled = self.remove.disabled = desk.worker.job is not None
