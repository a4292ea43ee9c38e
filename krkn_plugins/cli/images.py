"""`images`."""

import re
import signal
import sys
from pathlib import Path

import click

from krkn_plugins.cli.catalog import complete_kind, kind_named
from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import CLIENTS_TAG
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.release import with_version
from krkn_plugins.model.spec import parse
from krkn_plugins.model.words import counted, printable, without_escapes
from krkn_plugins.registry.reference import Reference

_PROGRESS_WIDTH = 110
_FINDINGS_SHOWN = 200


def _filled(_context: click.Context, _option: click.Parameter, wheelhouse: Path | None) -> Path | None:
    if wheelhouse and not any(wheelhouse.glob("*.whl")):
        raise InputError(f"--wheelhouse: {wheelhouse} has no wheels; fill it with `make wheelhouse`")
    return wheelhouse


def _platforms(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    platforms = list(dict.fromkeys(each.strip() for text in given for each in text.split(",")))
    for each in platforms:
        if not re.fullmatch(r"linux/[a-z0-9]+(/v[0-9]+)?", each):
            raise InputError(f"--platform: {each!r} is not a platform; write linux/amd64 or linux/arm64")
    return platforms


def _require_push_of_several(platforms: list[str], push: bool) -> None:
    if len(platforms) > 1 and not push:
        raise InputError("--platform: the index of several is kept in the registry, so give --push too")


def _check_signing(key: Path | None, push: bool) -> None:
    from krkn_plugins.registry.signatures import check_signing_key

    if key and not push:
        raise InputError("--sign-key: a signature is kept in the registry, so give --push too")
    if key:
        check_signing_key(key)


_BUILDING: list[click.Parameter] = [
    click.Option(
        ["--platform", "platforms"],
        multiple=True,
        metavar="OS/CPU",
        callback=_platforms,
        help="The platform of the cluster's nodes, such as linux/arm64. Several give one index. Default: the base's.",
    ),
    click.Option(["--plain-http"], is_flag=True, help="The registry has no TLS."),
    click.Option(["--push"], is_flag=True, help="Push, with Docker's stored credentials."),
    click.Option(["--base"], metavar="IMAGE", help="Any image with bash, Python 3.11 and venv, or Krkn's own."),
    click.Option(
        ["--wheelhouse"],
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        callback=_filled,
        help="Install from these wheels, with no network. `make wheelhouse` fills build/wheelhouse.",
    ),
    click.Option(
        ["--sign-key"],
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Sign what is pushed with this cosign key. Its password is COSIGN_PASSWORD.",
    ),
]


def _show(reference: str, line: str) -> None:
    if line := without_escapes(line).rstrip():
        click.echo(f"[{reference.rpartition(':')[2]}] {line[:_PROGRESS_WIDTH]}", err=True)


def _reference(image: str) -> Reference:
    try:
        return Reference.parse(image)
    except ValueError as error:
        raise InputError(str(error)) from None


@click.group()
def images() -> None:
    """Build and check scenario images."""


@images.command(params=[*_BUILDING])
@click.argument("kinds", nargs=-1, metavar="[KIND]...", shell_complete=complete_kind)
@click.option(
    "--repository", required=True, metavar="HOST/PATH", help="The image repository. Each kind becomes a tag of it."
)
def build(
    kinds: tuple[str, ...],
    repository: str,
    push: bool,
    base: str | None,
    wheelhouse: Path | None,
    sign_key: Path | None,
    plain_http: bool,
    platforms: list[str],
) -> None:
    """Build the image of each KIND, or of every kind, where it has changed.

    A push gives each image two tags, such as `killing` and `killing-VERSION`. Later versions move only the first.

    The further tag `clients` is no kind. It has the clients of gRPC and of stores, for the pods that need them. It is
    built with every kind, or when it is named.
    """
    from krkn_plugins.packaging.build import Builder
    from krkn_plugins.packaging.verify.image import check_registry
    from krkn_plugins.registry.client import RegistryClient
    from krkn_plugins.registry.signatures import sign

    repository = str(parse(RunOptions, {"repository": repository}, lambda _: "--repository").repository)
    chosen = [CLIENTS_TAG if each.lower() == CLIENTS_TAG else kind_named(each) for each in kinds]
    chosen = list(dict.fromkeys(chosen)) or [*image_kinds(), CLIENTS_TAG]
    _check_signing(sign_key, push)
    _require_push_of_several(platforms, push)
    # By default SIGTERM ends Python at once, which would leave the build's temporary tags.
    before = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
    built = Builder(repository, plain_http, _show).build(chosen, base, wheelhouse, push, platforms)
    first = next((Reference.parse(each.reference) for each in built if each.kind != CLIENTS_TAG), None)
    for finding in check_registry(RegistryClient(plain_http), first) if push and first else ():
        click.echo(f"warning: {printable(str(finding))}", err=True)
    for image in built:
        if sign_key:
            for name in (image.reference, with_version(image.reference)):  # A signature vouches for one tag.
                sign(Reference.parse(name).pinned(image.digest), sign_key, plain_http)
            _show(image.reference, "signed")
        click.echo(f"{image.reference}@{image.digest}" if push else f"{image.reference} {image.local_id}")
    has = "is no kind: it has" if CLIENTS_TAG in chosen else "was not named, so it was not built. It has"
    click.echo(f"note: the tag {CLIENTS_TAG} {has} the clients of gRPC and of stores", err=True)


@images.command(params=[*_BUILDING])
@click.argument("image")
def controller(
    image: str,
    push: bool,
    base: str | None,
    wheelhouse: Path | None,
    sign_key: Path | None,
    plain_http: bool,
    platforms: list[str],
) -> None:
    """Build the controller's IMAGE. Keep it out of the scenario repository, where clients would list it."""
    from krkn_plugins.packaging.build import build_base, push_all
    from krkn_plugins.packaging.image_engine import ImageEngine
    from krkn_plugins.packaging.sources import controller_context, default_base
    from krkn_plugins.registry.client import RegistryClient
    from krkn_plugins.registry.signatures import sign

    _check_signing(sign_key, push)
    reference, engine = str(_reference(image)), ImageEngine(_show)
    _require_push_of_several(platforms, push)
    built = {}
    for platform in (each or None for each in platforms or [""]):
        engine.obtain(base or default_base(), platform)
        local_id = build_base(engine, reference, controller_context(), base, wheelhouse, platform)
        built[named := platform or engine.platform_of(local_id)] = local_id
        _show("platform", named)
    digest = push_all(engine, RegistryClient(plain_http), reference, built) if push else None
    if sign_key:
        sign(Reference.parse(reference).pinned(digest), sign_key, plain_http)
    click.echo(f"{reference}@{digest}" if push else f"{reference} {local_id}")


@images.command()
@click.argument("image")
@click.option("--plain-http", is_flag=True, help="The registry has no TLS.")
def verify(image: str, plain_http: bool) -> None:
    """Check anyone's IMAGE against what krknctl and the Krkn operator expect. Exits 1 if it would not work."""
    from krkn_plugins.packaging.image_engine import ImageEngine
    from krkn_plugins.packaging.verify.image import check_image, check_registry
    from krkn_plugins.registry.client import RegistryClient
    from krkn_plugins.workflow.runners.containers import pull_image

    reference, engine = _reference(image), ImageEngine(_show)
    # A name with no registry in it is of a local build, if there is one.
    if not image.startswith(reference.registry) and (local := engine.find(image)):
        image_id, of_registry = local["Id"], []
    else:
        pulled = pull_image(reference)
        image_id, image = pulled.run_as, str(reference.pinned(pulled.digest))
        of_registry = [] if pulled.warning else list(check_registry(RegistryClient(plain_http), reference))
        if pulled.warning:
            click.echo(f"note: {printable(pulled.warning)}", err=True)
    findings = sorted([*check_image(engine.client, image_id), *of_registry], key=lambda each: not each.breaks)
    for each in findings[:_FINDINGS_SHOWN]:
        level, problem = "error" if each.breaks else "warning", without_escapes(each.problem[:500])
        click.echo(f"{level}: {problem}\n  to fix it: {each.mend}")
    errors = sum(each.breaks for each in findings)
    click.echo(f"{image}: {counted(errors, 'error')}, {counted(len(findings) - errors, 'warning')}")
    sys.exit(1 if errors else 0)
