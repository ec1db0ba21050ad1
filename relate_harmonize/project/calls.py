"""A call of the public interface, held as data, so that it can be made, compared and written as code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from inspect import Parameter, signature
from typing import Any

from ..support.errors import HarmonizeError, require_known
from ..support.progress import Progress

LINE_LENGTH = 100


@dataclass(frozen=True, repr=False)
class Node:
    """A value in a pipeline. It prints as the name that it has in an exported notebook."""

    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, repr=False)
class Input(Node):
    """Something that a project starts from. Inputs with the same `stamp` give the same results."""

    value: Any = field(compare=False)
    stamp: object


@dataclass(frozen=True, repr=False)
class Attribute(Node):
    """A part of another node's value, with a name such as `imputed.filled`."""

    of: Node


@dataclass(frozen=True, repr=False)
class Call(Node):
    """`name = rh.function(*arguments, **keywords)`, where any argument may be another node.

    A `function` that starts with a dot is a method of the first argument. Two calls are equal when they
    and everything before them are, which is how a result is known to be out of date.
    """

    step: str
    function: str
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)

    def make(self, value_of: Callable[[Node], Any], progress: Progress) -> Any:
        def resolve(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {key: resolve(item) for key, item in value.items()}
            if isinstance(value, Attribute):
                return getattr(value_of(value.of), value.name.rpartition(".")[2])
            return value_of(value) if isinstance(value, Node) else value

        arguments, keywords = [resolve(argument) for argument in self.arguments], resolve(self.keywords)
        is_method = self.function.startswith(".")
        owner = arguments.pop(0) if is_method else import_module("relate_harmonize")
        function = getattr(owner, self.function.removeprefix("."))
        parameters = signature(function).parameters
        self._require_fit(list(parameters.values())[len(arguments) :])
        if "progress" in parameters:
            keywords["progress"] = progress
        return function(*arguments, **keywords)

    def _require_fit(self, settable: list[Parameter]) -> None:
        require_known(self.keywords, [parameter.name for parameter in settable], f"{self.step} setting")
        for parameter in settable:
            if parameter.default is Parameter.empty and parameter.name not in self.keywords:
                raise HarmonizeError(f"{self.step} has no {parameter.name} yet. Give it one.")

    def code(self) -> str:
        """Values are written as literals, and a name that is no plain word is refused."""
        for name in self.keywords:
            if not name.isidentifier():
                raise HarmonizeError(f"There is no {self.step} setting {name!r}. Remove it.")
        parts = [repr(argument) for argument in self.arguments]
        function = parts.pop(0) + self.function if self.function.startswith(".") else f"rh.{self.function}"
        parts += [f"{name}={value!r}" for name, value in self.keywords.items()]
        start = f"{self.name} = {function}(" if self.name else f"{function}("
        line = f"{start}{', '.join(parts)})"
        return line if len(line) <= LINE_LENGTH else "\n    ".join([start, *(f"{p}," for p in parts)]) + "\n)"
