"""HTML with buttons: one widget for a grid or a list, where a widget per button would take seconds."""

from collections.abc import Callable
from typing import Any

from ipywidgets import DOMWidget
from traitlets import Unicode


class Clickable(DOMWidget):
    """Shows `value`, and passes the action of a clicked `markup.button` to the handler of that name.

    Its view is in the JupyterLab extension.
    """

    _model_name = Unicode("ClickableModel").tag(sync=True)
    _view_name = Unicode("ClickableView").tag(sync=True)
    _model_module = Unicode("relate-harmonize").tag(sync=True)
    _view_module = Unicode("relate-harmonize").tag(sync=True)
    _model_module_version = Unicode("^1.0.0").tag(sync=True)
    _view_module_version = Unicode("^1.0.0").tag(sync=True)

    value = Unicode().tag(sync=True)

    def __init__(self, guard: Callable[..., None], *handlers: Callable[..., None]) -> None:
        super().__init__(_dom_classes=["rh-html"])
        named = {handler.__name__: handler for handler in handlers}

        def dispatch(_: object, action: list[Any], buffers: object) -> None:
            guard(named[action[0]], *action[1:])

        self.on_msg(dispatch)
