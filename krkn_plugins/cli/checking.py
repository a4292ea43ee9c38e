"""Commands that judge files and change nothing."""

from typing import Any

import click

from krkn_plugins.cli.flags import PATHS, SCOPE, flags, given_by
from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.model.words import printable


@click.command(params=[PATHS, *flags([SCOPE])])
def validate(paths: tuple[str, ...], **parsed: Any) -> None:
    """Check files. Needs no cluster."""
    bundle = assemble(read_paths(paths), given_by([SCOPE], parsed).namespace())
    for warning in bundle.warnings:
        click.echo(f"warning: {printable(warning)}", err=True)
    for each in bundle.runnables:
        click.echo(f"valid: {each.subject.kind} {each.namespace}/{each.name}")
