"""`images`."""

from pathlib import Path

import click

from krkn_plugins.cli.catalog import kind_named
from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.spec import parse
from krkn_plugins.model.words import printable

_PROGRESS_WIDTH = 110


@click.group()
def images() -> None:
    """Build the scenario images."""


@images.command()
@click.argument("kinds", nargs=-1, metavar="[KIND]...")
@click.option("--repository", required=True, metavar="HOST/PATH", help="Each kind becomes a tag of it.")
@click.option("--push", is_flag=True, help="Push the images, with Docker's stored credentials.")
@click.option("--base", metavar="IMAGE", help="Any image with bash, Python 3.11 and venv, or Krkn's own.")
@click.option(
    "--wheelhouse",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Install from these wheels, with no network. `make wheelhouse` fills build/wheelhouse.",
)
def build(kinds: tuple[str, ...], repository: str, push: bool, base: str | None, wheelhouse: Path | None) -> None:
    """Build the image of each KIND, or of every kind."""
    from krkn_plugins.packaging.build import Builder

    def show(reference: str, line: str) -> None:
        click.echo(f"[{reference.rpartition(':')[2]}] {printable(line)[:_PROGRESS_WIDTH]}", err=True)

    repository = str(parse(RunOptions, {"repository": repository}, lambda _: "--repository").repository)
    chosen = [kind_named(name) for name in kinds] or image_kinds()
    if wheelhouse and not any(wheelhouse.glob("*.whl")):
        raise InputError(f"--wheelhouse: {wheelhouse} has no wheels; fill it with `make wheelhouse`")
    for image in Builder(repository, show).build(chosen, base, wheelhouse, push):
        click.echo(f"{image.reference}@{image.digest}" if image.digest else image.reference)
