"""Working a panel's visible widgets from Python, which is far quicker than through a browser."""

import json
import re
import threading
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
            self._find(name)()
            if wait:
                settle()
            assert "failed unexpectedly" not in self.text, self.text
        return self

    def _find(self, name):
        for widget in visible(self.root):
            if isinstance(widget, Button) and widget.description == name and not widget.disabled:
                return widget.click
            if isinstance(widget, Clickable):
                for attributes, label in re.findall(r"<button([^>]*)>(.*?)</button>", widget.value):
                    given = {
                        key: unescape(text) for key, text in re.findall(r'([\w-]+)="([^"]*)"', attributes)
                    }
                    if given.get("aria-label", plain(label).strip()) == name:
                        action = json.loads(given["data-action"])
                        return lambda widget=widget, action=action: widget._handle_custom_msg(action, [])
        raise AssertionError(f"no button {name!r} on a page that says: {self.text}")

    def go(self, step):
        return self.press(re.search(f'aria-label="({step}: [^"]*)"', self.html)[1])

    def field(self, label):
        return next(w for w in visible(self.root) if getattr(w, "description", None) == label)

    def set(self, label, value):
        self.field(label).value = value
        settle()
        assert "failed unexpectedly" not in self.text, self.text
        return self
