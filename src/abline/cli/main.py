"""The `abline` command. A verb's code is loaded only when that verb is used."""

from __future__ import annotations

import atexit
import gc
import io
import sys

import click

from abline import __version__
from abline.models.registry import FAMILIES

WITH_FORMULA = {
    "check": "Say what is wrong with a model: lm, or the verb that follows.",
    "lines": "Every resistant and geometric line, side by side.",
    "boxcox": "The best power of the response.",
    "advise": "Search transformations, and recommend a formula.",
    "explore": "Write a page with a slider for the power of the response.",
    "ace": "Transformations by alternating conditional expectations.",
    "avas": "Transformations for additivity and constant variance.",
}
WITHOUT_FORMULA = {
    "describe": "Summarise each variable.",
    "cor": "Correlations, with tests.",
    "pca": "Principal components.",
    "outliers": "Rows that stand apart, before any model.",
    "missing": "The patterns of missing values.",
}
MODELS = {verb: family.about for verb, family in FAMILIES.items()}
OTHERS = {"predict": "Predict the rows of a file from a saved model."} | WITH_FORMULA | WITHOUT_FORMULA
VERBS = MODELS | OTHERS
USER_ERROR, INTERRUPTED = 2, 130


class Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(VERBS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in VERBS:
            if ctx.resilient_parsing:
                return None
            from abline.results.errors import suggestion

            ctx.fail(f"There is no verb {cmd_name!r}. {suggestion(cmd_name, VERBS, 'verbs')}")
        if cmd_name == "predict":
            from abline.cli import predict

            return predict.command(VERBS[cmd_name])
        from abline.cli.verbs import command

        return command(cmd_name, VERBS[cmd_name], cmd_name not in WITHOUT_FORMULA, cmd_name in FAMILIES)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] != "check" or not args[1:] or args[1] not in MODELS:
            return super().resolve_command(ctx, args)
        from abline.cli.verbs import command

        return " ".join(args[:2]), command("check", VERBS["check"], True, False, checked=args[1]), args[2:]

    def shell_complete(
        self, ctx: click.Context, incomplete: str
    ) -> list[click.shell_completion.CompletionItem]:
        from click.shell_completion import CompletionItem

        verbs = [
            CompletionItem(verb, help=text) for verb, text in VERBS.items() if verb.startswith(incomplete)
        ]
        return [*verbs, *click.Command.shell_complete(self, ctx, incomplete)]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, verbs in (("Models", MODELS), ("Other verbs", OTHERS)):
            with formatter.section(title):
                formatter.write_dl(list(verbs.items()))

    def invoke(self, ctx: click.Context) -> None:
        from abline.present.text import printable
        from abline.results.errors import AblineError

        try:
            super().invoke(ctx)
        except AblineError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(USER_ERROR)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)


@click.group(
    cls=Verbs,
    subcommand_metavar="VERB [FORMULA] FILE",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="abline %(version)s")
def cli() -> None:
    """Regression analysis with R's formulas and R's numbers, that says what is wrong with the model.

    \b
    For example:
      abline lm "weight ~ height * sex" Davis.csv
    """


def main() -> None:
    # Imports make many objects and no garbage. Searching them, then and at exit, takes a tenth of a run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # On Windows, Click would expand a quoted glob into many arguments, and the * of a formula too.
    cli(prog_name="abline", windows_expand_args=False)
