"""Working a panel's visible widgets from Python, which is far quicker than through a browser."""

import json
import re
import threading
from functools import partial
from html import unescape

from ipywidgets import Button

from relate_harmonize.widgets.clickable import Clickable


def visible(widget):
    if not {"rh-hidden", "rh-style"} & set(widget._dom_classes):
        yield widget
        for child in getattr(widget, "children", ()):
            yield from visible(child)


def settle():
    while busy := [thread for thread in threading.enumerate() if thread.name.startswith("Workbench")]:
        busy[0].join()


def plain(html):
    return unescape(re.sub(r"<[^>]*>", " ", html))


class Hands:
    def __init__(self, shown):
        self.shown, self.root = shown, shown.frame.widget
        settle()

    @property
    def html(self):
        return "".join(widget.value for widget in visible(self.root) if isinstance(widget, Clickable))

    @property
    def text(self):
        return " ".join(plain(self.html).split())

    def press(self, *names, wait=True):
        for name in names:
            assert name in self.buttons(), self.text
            self.buttons()[name]()
            if wait:
                settle()
            assert "failed unexpectedly" not in self.text, self.text
        return self

    def buttons(self):
        """What can be pressed now, by name. The first of two with one name wins."""
        found = {}
        for widget in visible(self.root):
            if isinstance(widget, Button) and not widget.disabled:
                found.setdefault(widget.description, widget.click)
            elif isinstance(widget, Clickable):
                for attributes, label in re.findall(r"<button([^>]*)>(.*?)</button>", widget.value):
                    given = {k: unescape(text) for k, text in re.findall(r'([\w-]+)="([^"]*)"', attributes)}
                    if "data-action" in given:
                        click = partial(widget._handle_custom_msg, json.loads(given["data-action"]), [])
                        found.setdefault(given.get("aria-label", plain(label).strip()), click)
        return found

    def go(self, step):
        return self.press(re.search(f'aria-label="({step}: [^"]*)"', self.html)[1])

    def field(self, label):
        return next(w for w in visible(self.root) if getattr(w, "description", None) == label)

    def set(self, label, value):
        self.field(label).value = value
        settle()
        assert "failed unexpectedly" not in self.text, self.text
        return self
