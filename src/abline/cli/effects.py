"""The options by which a model's verb prints effects in place of its summary."""

from collections.abc import Mapping
from typing import Any

import click

from abline.cli.options import Several
from abline.models.fit import Fit
from abline.results.errors import AblineError
from abline.results.result import Result
from abline.results.wording import listing

PREFIX = "effect_"
NAMES = Several(click.STRING, or_one=False)
GOES_WITH = {
    "of": ("slopes",),
    "original_scale": ("slopes",),
    "by": ("slopes", "means"),
    "at": ("slopes", "means"),
    "pairs": ("means",),
    "versus": ("means",),
    "adjust": ("pairs", "versus"),
}


def options() -> list[click.Option]:
    def option(name: str, text: str, metavar: str | None = None, **more: Any) -> click.Option:
        more |= {"metavar": metavar} if metavar else {"is_flag": True, "default": None}
        return click.Option([f"--{name.replace('_', '-')}", PREFIX + name], help=text, **more)

    return [
        option("slopes", "Print the average effect of each predictor."),
        option("of", "With --slopes: only these columns.", "COLUMN,...", type=NAMES),
        option("original_scale", "With --slopes: undo a transformation of the response."),
        option("means", "Print the adjusted means of a factor.", "COLUMN,...", type=NAMES),
        option("pairs", "With --means: compare each pair."),
        option("versus", "With --means: compare each with this level.", "LEVEL"),
        option("adjust", "For many comparisons: holm, sidak, bonferroni, fdr or none.", "METHOD"),
        option("by", "Slopes or means within each level of these.", "COLUMN,...", type=NAMES),
        option("at", "Slopes or means with a column at these values.", "COLUMN=VALUE,...", multiple=True),
        option("estimate", "Print an expression of the coefficients.", "EXPRESSION"),
    ]


def taken_from(given: dict[str, Any]) -> dict[str, Any]:
    """Remove these options from those of a command, and check them."""
    found = {name.removeprefix(PREFIX): given.pop(name) for name in list(given) if name.startswith(PREFIX)}
    asked = {name: value for name, value in found.items() if value not in (False, ())}
    for rivals in (("slopes", "means", "estimate"), ("pairs", "versus")):
        if len(both := [f"--{name}" for name in rivals if name in asked]) > 1:
            raise AblineError(f"Give only one of {listing(both)}.")
    for name, needed in GOES_WITH.items():
        if name in asked and asked.keys().isdisjoint(needed):
            choices = listing((f"--{other}" for other in needed), last="or")
            raise AblineError(f"--{name.replace('_', '-')} needs {choices}.")
    return asked


def effects_of(fit: Fit, asked: Mapping[str, Any]) -> Result:
    if not isinstance(fit, Fit):
        raise AblineError("Effects are of one fit, and these options give several.")
    if "estimate" in asked:
        return fit.estimate(asked["estimate"])
    by, at = asked.get("by"), dict[str, list[str]]()
    for name, values in map(_setting, asked.get("at", ())):
        at.setdefault(name, []).extend(values)
    if "slopes" in asked:
        return fit.slopes(asked.get("of"), by, at, "original_scale" in asked)
    means, adjust = fit.means(asked["means"], by, at), [asked["adjust"]] if "adjust" in asked else []
    if "versus" in asked:
        return means.versus(asked["versus"], *adjust)
    return means.pairs(*adjust) if "pairs" in asked else means


def _setting(text: str) -> tuple[str, list[str]]:
    name, sign, values = text.partition("=")
    if not sign:
        raise AblineError(f"--at takes a column and its values, such as age=30,60, not {text!r}.")
    return name.strip(), NAMES.convert(values, None, None)
