"""`images`."""

import sys
from pathlib import Path

import click

from krkn_plugins.cli.catalog import kind_named
from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.spec import parse
from krkn_plugins.model.words import counted, printable, without_escapes
from krkn_plugins.registry.reference import Reference

_PROGRESS_WIDTH = 110
_FINDINGS_SHOWN = 200


def _filled(_context: click.Context, _option: click.Parameter, wheelhouse: Path | None) -> Path | None:
    if wheelhouse and not any(wheelhouse.glob("*.whl")):
        raise InputError(f"--wheelhouse: {wheelhouse} has no wheels; fill it with `make wheelhouse`")
    return wheelhouse


_BUILDING: list[click.Parameter] = [
    click.Option(["--push"], is_flag=True, help="Push, with Docker's stored credentials."),
    click.Option(["--base"], metavar="IMAGE", help="Any image with bash, Python 3.11 and venv, or Krkn's own."),
    click.Option(
        ["--wheelhouse"],
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        callback=_filled,
        help="Install from these wheels, with no network. `make wheelhouse` fills build/wheelhouse.",
    ),
]


def _show(reference: str, line: str) -> None:
    click.echo(f"[{reference.rpartition(':')[2]}] {printable(line)[:_PROGRESS_WIDTH]}", err=True)


def _reference(image: str) -> Reference:
    try:
        return Reference.parse(image)
    except ValueError as error:
        raise InputError(str(error)) from None


@click.group()
def images() -> None:
    """Build and check scenario images."""


@images.command(params=[*_BUILDING])
@click.argument("kinds", nargs=-1, metavar="[KIND]...")
@click.option("--repository", required=True, metavar="HOST/PATH", help="Each kind becomes a tag of it.")
@click.option(
    "--sign-key",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Sign what is pushed with this cosign key. Its password is COSIGN_PASSWORD.",
)
@click.option("--plain-http", is_flag=True, help="The registry has no TLS.")
def build(
    kinds: tuple[str, ...],
    repository: str,
    push: bool,
    base: str | None,
    wheelhouse: Path | None,
    sign_key: Path | None,
    plain_http: bool,
) -> None:
    """Build the image of each KIND, or of every kind, where it has changed."""
    from krkn_plugins.packaging.build import Builder
    from krkn_plugins.registry.signatures import check_signing_key, sign

    repository = str(parse(RunOptions, {"repository": repository}, lambda _: "--repository").repository)
    chosen = list(dict.fromkeys(map(kind_named, kinds))) or image_kinds()
    if sign_key:
        if not push:
            raise InputError("--sign-key: a signature is kept in the registry, so give --push too")
        check_signing_key(sign_key)
    for image in Builder(repository, plain_http, _show).build(chosen, base, wheelhouse, push):
        if sign_key:
            sign(Reference.parse(image.reference).pinned(image.digest), sign_key, plain_http)
            _show(image.reference, "signed")
        click.echo(f"{image.reference}@{image.digest}" if push else f"{image.reference} {image.local_id}")


@images.command(params=[*_BUILDING])
@click.argument("image")
def controller(image: str, push: bool, base: str | None, wheelhouse: Path | None) -> None:
    """Build the controller's IMAGE. Keep it out of the scenario repository, where clients would list it."""
    from krkn_plugins.packaging.build import build_base
    from krkn_plugins.packaging.image_engine import ImageEngine
    from krkn_plugins.packaging.sources import controller_context

    reference, engine = str(_reference(image)), ImageEngine(_show)
    local_id = build_base(engine, reference, controller_context(), base, wheelhouse)
    click.echo(f"{reference}@{engine.push(reference)}" if push else f"{reference} {local_id}")


@images.command()
@click.argument("image")
def verify(image: str) -> None:
    """Check anyone's IMAGE against what krknctl and the Krkn operator expect. Exits 1 if it would not work."""
    from krkn_plugins.packaging.image_engine import ImageEngine
    from krkn_plugins.packaging.verify.image import check_image
    from krkn_plugins.workflow.runners.containers import pull_image

    reference, engine = _reference(image), ImageEngine(_show)
    # A name with no registry in it is of a local build, if there is one.
    if not image.startswith(reference.registry) and (local := engine.find(image)):
        image_id = local["Id"]
    else:
        pulled = pull_image(reference)
        image_id, image = pulled.run_as, str(reference.pinned(pulled.digest))
        if pulled.warning:
            click.echo(f"note: {printable(pulled.warning)}", err=True)
    findings = sorted(check_image(engine.client, image_id), key=lambda each: not each.breaks)
    for each in findings[:_FINDINGS_SHOWN]:
        level, problem = "error" if each.breaks else "warning", without_escapes(each.problem[:500])
        click.echo(f"{level}: {problem}\n  to mend: {each.mend}")
    errors = sum(each.breaks for each in findings)
    click.echo(f"{image}: {counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}")
    sys.exit(1 if errors else 0)
