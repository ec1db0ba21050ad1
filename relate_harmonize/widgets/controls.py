"""Boxes and buttons."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ipywidgets import Box, Button, DOMWidget

if TYPE_CHECKING:
    from .desk import Desk


def column(*children: DOMWidget) -> Box:
    return Box(children, _dom_classes=["rh-column"])


def row(*children: DOMWidget) -> Box:
    return Box(children, _dom_classes=["rh-row"])


def split(settings: Sequence[DOMWidget], *outcome: DOMWidget) -> Box:
    """Settings on the left, so that the result is in sight beside them."""
    return row(
        column(*settings).add_class("rh-settings"), column(*outcome).add_class("rh-outcome")
    ).add_class("rh-sides")


def action(desk: "Desk", label: str, do: Callable[[], object], primary: bool = False) -> Button:
    """A button whose errors show in the panel: ipywidgets alone would swallow them."""
    made = Button(description=label, _dom_classes=["rh-primary"] if primary else [])
    made.on_click(lambda _: desk.guard(do))
    return made


def set_class(widget: DOMWidget, name: str, present: object) -> None:
    (widget.add_class if present else widget.remove_class)(f"rh-{name}")


def show(widget: DOMWidget, visible: object) -> None:
    set_class(widget, "hidden", not visible)
