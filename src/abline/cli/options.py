"""Command-line options made from a function's signature and the Args section of its docstring."""

import csv
import inspect
import re
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import click

SCALARS: dict[Any, click.ParamType] = {
    int: click.INT,
    float: click.FLOAT,
    str: click.STRING,
    Any: click.STRING,
}


class Pairs(click.ParamType):
    name = "NAME=VALUE,..."

    def __init__(self, value: click.ParamType) -> None:
        self.value = value

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        pairs = re.findall(r"\s*(.+?)\s*=\s*([^,=]+?)\s*(?:,|$)", value)
        if not pairs or not re.search(r"=[^,=]+$", value):
            self.fail(f"{value!r} is not of the form name=value,name=value.", param, ctx)
        return {name: self.value.convert(text, param, ctx) for name, text in pairs}


class Several(click.ParamType):
    name = "VALUE,..."

    def __init__(self, item: click.ParamType, or_one: bool) -> None:
        self.item, self.or_one = item, or_one

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        texts = next(csv.reader([value], skipinitialspace=True), []) or [""]  # quotes keep a comma
        items = [self.item.convert(text.strip(), param, ctx) for text in texts]
        return items[0] if self.or_one and len(items) == 1 else items


def options_of(function: Callable[..., Any], skip: int, prefix: str = "") -> list[click.Option]:
    """An option for each parameter after the first `skip` that can be typed. Those not given are None."""
    hints, helps = typing.get_type_hints(function), _argument_help(function)
    options = []
    for name, parameter in list(inspect.signature(function).parameters.items())[skip:]:
        flag, hint, default = name.replace("_", "-"), hints.get(name), parameter.default
        required = default is parameter.empty
        text = helps.get(name, "") + ("" if required or default in (None, ()) else f"  [default: {default}]")
        if hint in (bool, bool | None):
            options.append(click.Option([f"--{flag}/--no-{flag}", prefix + name], default=None, help=text))
        elif (kind := Several(click.STRING, or_one=True) if name == "cluster" else _kind(hint)) is not None:
            options.append(
                click.Option([f"--{flag}", prefix + name], type=kind, required=required, help=text)
            )
    return options


def _kind(hint: Any) -> click.ParamType | None:
    origin, parts = (
        typing.get_origin(hint),
        [part for part in typing.get_args(hint) if part is not type(None)],
    )
    if origin is Literal:
        return click.Choice([part for part in parts if part is not None])
    if origin in (types.UnionType, typing.Union):
        kinds = [kind for part in parts if (kind := _kind(part)) is not None]
        several = next((kind for kind in kinds if isinstance(kind, Several)), None)
        if several:
            return Several(several.item, or_one=len(kinds) > 1)
        return click.STRING if click.STRING in kinds else next(iter(kinds), None)
    if origin in (Mapping, dict) and (value := _kind(parts[1])):
        return Pairs(value)
    if origin in (Sequence, list) and (item := _kind(parts[0])):
        return Several(item, or_one=False)
    return SCALARS.get(hint)


def _argument_help(function: Callable[..., Any]) -> dict[str, str]:
    section = (inspect.getdoc(function) or "").partition("Args:\n")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
    return {
        name: " ".join(text.replace("`", "").replace(", or an array,", "").split()) for name, text in entries
    }
