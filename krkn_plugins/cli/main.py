"""The command group, and the one place where errors become exit statuses."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from krkn_plugins.model.collector import collect_rarely
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.release import VERSION
from krkn_plugins.model.words import printable

_COMMANDS = {
    "run": "running:run",
    "inject": "running:inject",
    "audit": "finding:audit",
    "search": "finding:search",
    "compare": "finding:compare",
    "trend": "trend:trend",
    "validate": "checking:validate",
    "convert": "converting:convert",
    "plan": "checking:plan",
    "rbac": "checking:rbac",
    "status": "status:status",
    "resume": "steering_runs:resume",
    "abort": "steering_runs:abort",
    "stop": "steering:stop",
    "recover": "steering:recover",
    "list": "catalog:list_kinds",
    "describe": "catalog:describe",
    "images": "images:images",
    "new": "scaffold:new",
    "engine": "engine:engine",
    "manifests": "controller:manifests",
    "controller": "controller:controller",
    "completion": "completion:completion",
    "agent": "agent:agent",
}
_PROBLEMS_SHOWN = 50


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [each for each in _COMMANDS if each != "agent"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, attribute = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"krkn_plugins.cli.{module}"), attribute)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        collect_rarely()
        # pydantic would read the metadata of every installed package, to find plugins that nothing here uses.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
        try:
            return super().invoke(ctx)
        except ChaosError as error:
            problems = error.problems if isinstance(error, InputError) else (str(error),)
            for problem in problems[:_PROBLEMS_SHOWN]:
                click.echo(f"error: {printable(problem)}", err=True)
            if len(problems) > _PROBLEMS_SHOWN:
                click.echo(f"and {len(problems) - _PROBLEMS_SHOWN} more", err=True)
            sys.exit(2 if isinstance(error, InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION, prog_name="krkn-plugins")
def main() -> None:
    """Finds the weaknesses of Kubernetes apps, proves them with faults, and cleans up afterwards.

    To begin, run `krkn-plugins audit -n NAMESPACE`, which changes nothing. Every command has --help.
    """
