"""Choosing files on the machine that runs JupyterLab. An upload would fail on large ones."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ipywidgets import Text

from ..cohorts.lists import natural_key
from ..support.errors import HarmonizeError, listing
from .clickable import Clickable
from .controls import action, column, row
from .markup import button, join, tag

if TYPE_CHECKING:
    from .desk import Desk

Mode = Literal["one", "several", "save"]
MOST_ENTRIES = 2000


class Picker:
    """A dialog that browses folders and passes the chosen paths to `then`.

    "one" and "several" choose what exists. "save" names a file or, with no `suffixes`, a folder. Only
    files that end in one of `suffixes` are listed. With `folders`, a folder can be chosen, not just entered.
    """

    def __init__(
        self,
        desk: "Desk",
        title: str,
        mode: Mode,
        then: Callable[..., None],
        *,
        suffixes: Sequence[str] = (),
        folders: bool = False,
        name: str = "",
    ) -> None:
        self.desk, self.mode, self.then = desk, mode, then
        self.suffixes, self.folders = tuple(suffixes), folders
        self.folder = desk.folder
        self.chosen: list[Path] = []
        self.address = Text(description="Folder", continuous_update=False).add_class("rh-wide")
        self.address.observe(lambda change: desk.guard(self.enter, change.new), "value")
        self.name = Text(name, description="Name", continuous_update=False).add_class("rh-wide")
        self.listing = Clickable(desk.guard, self.enter, self.choose, self.choose_all)
        self.confirm = action(desk, "Save" if mode == "save" else "Choose", self.finish, primary=True)
        heading = Clickable(desk.guard)
        heading.value = tag("h2", title, tabindex=-1, data_focus="")
        buttons = row(self.confirm, action(desk, "Cancel", desk.close_dialog))
        naming = [self.name] if mode == "save" else []
        self.widget = column(heading, self.address, self.listing, *naming, buttons)
        self.enter(str(self.folder))

    def enter(self, name: str) -> None:
        folder = Path(os.path.abspath(self.folder / Path(name.strip()).expanduser()))
        try:
            with os.scandir(folder) as found:
                entries = [(entry.is_file(), entry.name) for entry in found if entry.name[0] != "."]
        except OSError as error:
            raise HarmonizeError(f"Could not open {folder}: {error.strerror}. Check its name.") from error
        self.folder = folder
        listed = [(is_file, n) for is_file, n in entries if not is_file or n.lower().endswith(self.suffixes)]
        self.entries = sorted(listed, key=lambda entry: (entry[0], natural_key(entry[1])))
        self.address.value = str(folder)
        self._draw()

    def choose(self, name: str) -> None:
        path = self.folder / name
        if self.mode == "save":
            self.name.value = name
        elif path in self.chosen:
            self.chosen.remove(path)
        else:
            self.chosen = [*self.chosen, path] if self.mode == "several" else [path]
        self._draw()

    def choose_all(self) -> None:
        files = [self.folder / name for is_file, name in self.entries if is_file]
        self.chosen = list(dict.fromkeys(self.chosen + files))
        self._draw()

    def finish(self) -> None:
        paths = self.chosen
        if self.mode == "save":
            if not (name := self.name.value.strip()):
                raise HarmonizeError("The name is empty. Type one.")
            is_folder = not self.suffixes or (self.folders and (self.folder / name).is_dir())
            lacks_suffix = not is_folder and not name.lower().endswith(self.suffixes)
            paths = [self.folder / (name + self.suffixes[0] if lacks_suffix else name)]
        self.desk.folder = self.folder
        self.desk.close_dialog()
        self.then(*paths)

    def _draw(self) -> None:
        lines = [tag("li", button("↑ Parent folder", "enter", "..", kind="entry"))]
        for is_file, name in self.entries[:MOST_ENTRIES]:
            state = str(self.folder / name in self.chosen).lower()
            tick = {"role": "checkbox", "aria_checked": state} if self.mode != "save" else {}
            if is_file:
                lines.append(tag("li", button(name, "choose", name, kind="entry", **tick)))
            else:
                box = button("", "choose", name, kind="tick", aria_label=f"Folder {name}", **tick)
                opener = button(name, "enter", name, kind="entry.folder")
                lines.append(tag("li", box if self.folders and self.mode != "save" else None, opener))
        chosen = f"Chosen: {listing((path.name for path in self.chosen), 3)}" if self.chosen else None
        everything = button("Choose every file here", "choose_all") if self.mode == "several" else None
        rest = len(self.entries) - MOST_ENTRIES
        more = tag("li.hint", f"and {rest:,} more, not listed") if rest > 0 else None
        self.listing.value = join(
            [tag("ul.scroll.files", *lines, more), tag("p.hint", everything, " ", chosen)]
        )
        self.confirm.disabled = self.mode != "save" and not self.chosen
