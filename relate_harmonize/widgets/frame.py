"""What surrounds a panel: the style, the open dialog, and the bar that shows progress and messages."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

from ipywidgets import Box, DOMWidget
from markupsafe import Markup

from .clickable import Clickable
from .controls import action, row, show
from .desk import Desk
from .markup import tag
from .worker import Job


class Frame:
    """`advice` says what to do next, whenever there is nothing else to say."""

    def __init__(
        self, desk: Desk, advice: Callable[[], str], top: tuple[DOMWidget, ...] = (), *buttons: DOMWidget
    ) -> None:
        self.desk, self.advice = desk, advice
        style = Clickable(desk.guard).add_class("rh-style")
        style.value = tag("style", Markup(files(__package__).joinpath("style.css").read_text("utf-8")))
        self.body = Box(_dom_classes=["rh-body"])
        self.dialog = Box(_dom_classes=["rh-body"])
        self.status = Clickable(desk.guard)
        self.cancel = action(desk, "Cancel", desk.cancel)
        bottom = row(self.status, self.cancel, *buttons).add_class("rh-bottom")
        self.widget = Box([style, *top, self.body, self.dialog, bottom], _dom_classes=["rh-frame"])
        desk.on_change.append(self.refresh)
        desk.on_progress.append(self.show_status)

    def refresh(self) -> None:
        dialog = self.desk.dialog
        show(self.dialog, dialog)
        for old in self.dialog.children:
            if old is not dialog:
                _close(old)
        self.dialog.children = [dialog.add_class("rh-page")] if dialog else []
        show(self.body, not dialog)
        self.show_status()

    def show_status(self) -> None:
        job = self.desk.worker.job
        show(self.cancel, job)
        idle = Markup() if job or self.desk.message or self.desk.dialog else tag("p.hint", self.advice())
        self.status.value = (_progress(job) if job else idle) + self.desk.message


def _progress(job: Job) -> Markup:
    amount: dict[str, Any] = {"value": job.done, "max": job.total} if job.done else {}
    bar = tag("progress", role="progressbar", aria_label=job.label, **amount)
    return tag("div.status", bar, tag("span", f"{job.label}…"), tag("span.hint", job.time_left()))


def _close(widget: DOMWidget) -> None:
    for part in (*getattr(widget, "children", ()), widget.layout, getattr(widget, "style", None)):
        if isinstance(part, DOMWidget):
            _close(part)
        elif part is not None:
            part.close()
    widget.close()
