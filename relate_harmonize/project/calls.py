"""A call of the public interface, held as data, so that it can be made, compared and written as code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from inspect import signature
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
        owner = arguments.pop(0) if self.function.startswith(".") else import_module("relate_harmonize")
        function = getattr(owner, self.function.removeprefix("."))
        parameters = signature(function).parameters
        require_known(keywords, list(parameters)[len(arguments) :], f"{self.step} setting")
        for name, parameter in list(parameters.items())[len(arguments) :]:
            if parameter.default is parameter.empty and name not in keywords:
                raise HarmonizeError(f"{self.step} has no {name} yet. Give it one.")
        if "progress" in parameters:
            keywords["progress"] = progress
        return function(*arguments, **keywords)

    def code(self) -> str:
        parts = [repr(argument) for argument in self.arguments]
        function = parts.pop(0) + self.function if self.function.startswith(".") else f"rh.{self.function}"
        parts += [f"{name}={value!r}" for name, value in self.keywords.items()]
        start = f"{self.name} = {function}(" if self.name else f"{function}("
        line = f"{start}{', '.join(parts)})"
        return line if len(line) <= LINE_LENGTH else "\n    ".join([start, *(f"{p}," for p in parts)]) + "\n)"
