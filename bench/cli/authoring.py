"""The commands for those who write plugins and suites."""

import json
from pathlib import Path
from typing import Annotated

import typer

from bench.cli.common import DataDir, PluginFiles, clear_errors, discover, out, print_pairs


def list_plugins(
    name: Annotated[str | None, typer.Argument(help="A plugin to describe.")] = None,
    plugins: PluginFiles = None,
) -> None:
    """List plugins and shipped suites, or show one plugin's parameters."""
    with clear_errors():
        from bench.cli import listing

        registry = discover(plugins)
        print_pairs(listing.one_plugin(registry, name.lower()) if name else listing.everything(registry))


def new(
    kind: Annotated[str, typer.Argument(help="attack, defense, oracle, model or dataset.")],
    name: Annotated[str, typer.Argument(help="Its name in suites, and its new folder.")],
) -> None:
    """Write an installable plugin package, with a suite and a test."""
    with clear_errors():
        from bench.scaffold import write_package

        folder = write_package(kind, name, Path(), discover())
    steps = [
        f"pip install -e ./{folder}",
        f"bench check {folder}",
        f"bench run {folder / 'suite.yaml'}",
        f"pip install pytest pytest-benchmark && pytest {folder}",
    ]
    out.print("\n  ".join([f"Wrote {folder}/. Next:", *steps]), soft_wrap=True)


def check(
    name: Annotated[str, typer.Argument(help="A plugin.")],
    parameters: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set one of its parameters.")
    ] = None,
    plugins: PluginFiles = None,
    data_dir: DataDir = None,
) -> None:
    """Hold one plugin to its contract."""
    with clear_errors():
        from bench.suite import load_plugin

        registry = discover(plugins)
        name = name.lower()
        built = [load_plugin(kind, name, registry, parameters or ()) for kind in registry.kinds_of(name)]
        from bench import testing

        findings = [finding for plugin in built for finding in testing.check(plugin, data_dir=data_dir)]
    print_pairs(
        (each.status, f"{each.rule}: {each.advice}" if each.advice else each.rule) for each in findings
    )
    raise typer.Exit(int(any(each.status == "failed" for each in findings)))


def schema(plugins: PluginFiles = None) -> None:
    """Print a JSON Schema of suites, for an editor."""
    with clear_errors():
        from bench.suite.schema import suite_schema

        typer.echo(json.dumps(suite_schema(discover(plugins)), indent=1))
