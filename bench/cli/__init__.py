"""The `bench` command. Heavy imports wait until a command needs them."""

import sys

import typer

from bench.cli import authoring, caching, suites

app = typer.Typer(
    help="Does this defense really stop membership inference, and at what cost?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _command in (suites.run, suites.plan, suites.report):
    app.command()(_command)
app.command("list")(authoring.list_plugins)
for _command in (authoring.new, authoring.check, authoring.schema, caching.cache):
    app.command()(_command)


@app.callback()
def _start() -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # not every encoding has ε
