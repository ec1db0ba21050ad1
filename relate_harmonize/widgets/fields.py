"""Controls for a step's settings. An untouched field leaves the choice to the function's own default."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ipywidgets import DOMWidget, Dropdown, Text

from ..support.errors import HarmonizeError
from .clickable import Clickable
from .controls import row
from .markup import button, join, tag

Settings = Mapping[str, Any]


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
        try:
            return {self.keys[0]: self.kind(text)} if text else {}
        except ValueError:
            expected = "a whole number, such as 20" if self.kind is int else "a number, such as 0.5"
            raise HarmonizeError(f"{self.widget.description}: {text!r} is not {expected}.") from None


class Chips(Field):
    """Any number of names. Where `offer` gives a mapping, the setting maps each name to its value."""

    def __init__(self, label: str, key: str, offer: Callable[[], Sequence[str] | Settings]) -> None:
        self.label, self.keys, self.offer = label, [key], offer
        self.widget = Clickable(lambda *call: self._guard(*call), self.toggle).add_class("rh-wide")

    def bind(self, guard: Callable[..., None], store: Callable[[Settings], None]) -> None:
        self._guard, self._store = guard, store

    def show(self, settings: Settings) -> None:
        self.chosen = settings.get(self.keys[0]) or []
        # A chosen name stays in sight after the data lose it, so that it can be unchosen.
        names = dict.fromkeys([*self.offer(), *self.chosen])
        chips = (
            button(n, "toggle", n, kind="chip", aria_pressed=str(n in self.chosen).lower()) for n in names
        )
        group = tag("div.chips.scroll", *chips, role="group", aria_label=self.label)
        self.widget.value = join([tag("div.label", self.label), group])

    def toggle(self, name: str) -> None:
        offered = self.offer()
        chosen: Any = [n for n in self.chosen if n != name] if name in self.chosen else [*self.chosen, name]
        if isinstance(offered, Mapping):
            chosen = {n: self.chosen[n] if n in self.chosen else offered[n] for n in chosen}
        self._store({self.keys[0]: chosen} if chosen else {})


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
        self.widget = row(*(field.widget for field in fields))
        for field in fields:
            field.bind(guard, partial(self._store, field))

    def _store(self, field: Field, values: Settings) -> None:
        self.put({**{key: value for key, value in self.get().items() if key not in field.keys}, **values})

    def refresh(self) -> None:
        settings = self.get()
        for field in self.fields:
            field.display(settings)
