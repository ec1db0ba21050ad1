"""Controls for a step's settings. An untouched field leaves the choice to the function's own default."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from ipywidgets import DOMWidget, Dropdown, Text

from ..cohorts.lists import to_number
from .clickable import Clickable
from .controls import row
from .markup import button, join, tag

Settings = Mapping[str, Any]

ALL = "all"
MOST_NAMED = 8


class Field:
    """Shows the settings named by `keys`, and reports what the user makes of them."""

    widget: DOMWidget
    keys: Sequence[str]

    def bind(self, guard: Callable[..., None], store: Callable[[Settings], None]) -> None:
        self._showing = False

        def changed(_: object) -> None:
            if not self._showing:
                guard(lambda: store(self.read()))

        self.widget.observe(changed, "value")

    def display(self, settings: Settings) -> None:
        self._showing = True
        try:
            self.show({key: settings[key] for key in self.keys if key in settings})
        finally:
            self._showing = False

    def show(self, settings: Settings) -> None:
        raise NotImplementedError

    def read(self) -> Settings:
        raise NotImplementedError


class Choice(Field):
    """A menu in which each option stands for some settings. The options may depend on the data."""

    def __init__(self, label: str, options: Mapping[str, Settings] | Callable[[], Mapping[str, Settings]]):
        self.offer = options if callable(options) else lambda: options
        self.widget = Dropdown(description=label)
        self.keys = []

    def display(self, settings: Settings) -> None:
        self.options = dict(self.offer())
        self.keys = list({*self.keys, *(key for option in self.options.values() for key in option)})
        super().display(settings)

    def show(self, settings: Settings) -> None:
        if settings not in self.options.values():
            self.options[", ".join(map(str, settings.values())) or "Choose…"] = settings
        self.widget.options = tuple(self.options)
        self.widget.value = next(label for label, option in self.options.items() if option == settings)

    def read(self) -> Settings:
        return self.options[self.widget.value]


class Entry(Field):
    """Typed text, or a number when `kind` is `int` or `float`. The placeholder says what empty means."""

    def __init__(self, label: str, key: str, placeholder: str = "", kind: type = str) -> None:
        self.keys, self.kind = [key], kind
        self.widget = Text(description=label, placeholder=placeholder, continuous_update=False)

    def show(self, settings: Settings) -> None:
        self.widget.value = "".join(str(value) for value in settings.values() if value is not None)

    def read(self) -> Settings:
        text = self.widget.value.strip()
        number = None if self.kind is str else to_number(text)
        # What is not such a number goes on as typed, so that the step refuses it and does not run without it.
        value = self.kind(number) if number is not None and self.kind(number) == number else text
        return {self.keys[0]: value} if text else {}


class Chips(Field):
    """Any number of names, folded into one line until the user wants to change them.

    `usual` says what no choice means; with `ALL`, every name starts chosen. Where `offer` gives a mapping,
    the setting maps each chosen name to its value there.
    """

    def __init__(
        self,
        label: str,
        key: str,
        offer: Callable[[], Sequence[str] | Settings],
        usual: str = "none",
        opened: bool = False,
    ) -> None:
        self.label, self.keys, self.offer, self.usual = label, [key], offer, usual
        self.opened = opened

    def bind(self, guard: Callable[..., None], store: Callable[[Settings], None]) -> None:
        self._store = store
        self.widget = Clickable(guard, self.toggle, self.fold, self.choose).add_class("rh-wide")

    def show(self, settings: Settings) -> None:
        given, offered = settings.get(self.keys[0]), self.offer()
        self.chosen = (offered if self.usual == ALL else []) if given is None else given
        self.chosen = [self.chosen] if isinstance(self.chosen, str) else self.chosen
        words = self.usual if given is None else _in_words(list(self.chosen), offered)
        links = [button("Done" if self.opened else "Change", "fold", aria_label=f"Change: {self.label}")]
        chips = None
        if self.opened:
            # A chosen name stays in sight after the data lose it, so that it can be unchosen.
            names = list(dict.fromkeys([*offered, *self.chosen]))
            pressed = {name: str(name in self.chosen).lower() for name in names}
            made = [button(n, "toggle", n, kind="chip", aria_pressed=pressed[n]) for n in names]
            empty = tag("span.hint", "Join the studies first, to choose from their variables.")
            chips = tag("div.chips.scroll", *made or [empty], role="group", aria_label=self.label)
            links += [button("All", "choose", list(offered)), button("None", "choose", [])]
        line = tag("div.chosen", tag("span.label", self.label), tag("span.names", words), *links)
        self.widget.value = join([line, chips])

    def fold(self) -> None:
        self.opened = not self.opened

    def toggle(self, name: str) -> None:
        self.choose([n for n in self.chosen if n != name] if name in self.chosen else [*self.chosen, name])

    def choose(self, names: list[str]) -> None:
        offered, chosen = self.offer(), self.chosen
        is_usual = set(names) == set(offered if self.usual == ALL else ())
        value: Any = names
        if isinstance(offered, Mapping):
            known = {**offered, **chosen} if isinstance(chosen, Mapping) else offered
            value = {name: known[name] for name in names if name in known}
        self._store({} if is_usual else {self.keys[0]: value})


def _in_words(chosen: list[str], offered: Collection[str]) -> str:
    others = [name for name in offered if name not in chosen]
    prefix, names = ("all but ", others) if len(chosen) > MOST_NAMED >= len(others) > 0 else ("", chosen)
    rest = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return prefix + ", ".join(names[:MOST_NAMED]) + rest or "none"


class Form:
    """Fields over the settings that `get` gives and `put` takes. Settings that no field shows are kept."""

    def __init__(
        self,
        guard: Callable[..., None],
        get: Callable[[], Settings],
        put: Callable[[Settings], None],
        fields: Sequence[Field],
    ) -> None:
        self.get, self.put, self.fields = get, put, fields
        for field in fields:
            field.bind(guard, partial(self._store, field))
        self.widget = row(*(field.widget for field in fields))

    def _store(self, field: Field, values: Settings) -> None:
        self.put({**{key: value for key, value in self.get().items() if key not in field.keys}, **values})

    def refresh(self) -> None:
        settings = self.get()
        for field in self.fields:
            field.display(settings)
