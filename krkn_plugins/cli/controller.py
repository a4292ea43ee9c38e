"""`controller` and `manifests`."""

from typing import Any

import click

from krkn_plugins.base.extras import require_extra
from krkn_plugins.cli.flags import flag_of, flags, given_by, run_inputs_named
from krkn_plugins.controller.settings import Settings
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import RunnerName
from krkn_plugins.model.spec import Spec, parse
from krkn_plugins.model.values import Namespace
from krkn_plugins.model.words import kebab
from krkn_plugins.packaging.controller_manifests import EXAMPLE_IMAGE, EXAMPLE_REPOSITORY, HOME, for_namespace
from krkn_plugins.packaging.controller_manifests import controller as controller_manifests
from krkn_plugins.packaging.inputs import DEBUG, global_inputs
from krkn_plugins.packaging.rbac import as_yaml
from krkn_plugins.packaging.request import Given
from krkn_plugins.registry.reference import Reference
from krkn_plugins.report.log_lines import log_to_stderr

_SETTINGS = run_inputs_named(
    "repository",
    "plain-http",
    "pull-secret",
    "runner",
    "start-timeout",
    "allow-node-faults",
    "allow-system-namespaces",
    "agent-labels",
    "agent-annotations",
    "agent-service-account",
)
_ALLOW_IMAGE = click.Option(
    ["--allow-image", "allowed_images"],
    multiple=True,
    metavar="GLOB",
    help="What an `image:` step may be, such as HOST/PATH or HOST/PATH:pod-*. Default: the repository.",
)


class _Places(Spec):
    image: Reference
    controller_namespace: Namespace
    for_namespace: Namespace | None = None


def _settings(given: Given, allowed_images: tuple[str, ...]) -> Settings:
    if (options := given.options()).runner is RunnerName.DOCKER:
        raise InputError("--runner: a workflow's pod has no Docker engine; use pod, the default, or local")
    return Settings(options, allowed_images)


@click.command(params=[*flags(_SETTINGS), _ALLOW_IMAGE, *flags(global_inputs())])
@click.option("--liveness-port", type=click.IntRange(1, 65535), help="Serve /healthz here.")
def controller(allowed_images: tuple[str, ...], liveness_port: int | None, **parsed: Any) -> None:
    """Run the cluster's ChaosWorkflows. It starts a pod for each, and keeps its status current."""
    given = given_by([*_SETTINGS, *global_inputs()], parsed)
    if not (settings := _settings(given, allowed_images)).options.repository:
        raise InputError("--repository: is required")
    require_extra("controller", "the controller")
    from krkn_plugins.controller.operator import serve

    log_to_stderr(debug=given.values.get(DEBUG) == "true")
    liveness = f"http://0.0.0.0:{liveness_port}/healthz" if liveness_port else None
    serve(given.api(), settings, liveness)


@click.command(params=[*flags(_SETTINGS), _ALLOW_IMAGE])
@click.option("--image", default=EXAMPLE_IMAGE, help="The controller's, from `images controller`.")
@click.option("--controller-namespace", default=HOME, show_default=True, help="Where the controller runs.")
@click.option("--crds-only", is_flag=True, help="Leave out the controller and its rights.")
@click.option("--for-namespace", metavar="NAMESPACE", help="Print only what lets this namespace run workflows.")
def manifests(allowed_images: tuple[str, ...], crds_only: bool, **parsed: Any) -> None:
    """Print the CRDs, and the controller with these settings. Needs no cluster."""
    from krkn_plugins.packaging.crds import crds

    places = parse(_Places, {key: parsed[key] for key in _Places.model_fields}, lambda path: f"--{kebab(str(path[0]))}")
    given, home = given_by(_SETTINGS, parsed), places.controller_namespace
    if places.for_namespace and crds_only:
        raise InputError("--crds-only and --for-namespace are both given; keep one")
    repository = _settings(given, allowed_images).options.repository
    arguments = [flag_of(each) + f"={value}" * (each.type != "boolean") for each, value in given.values.items()]
    arguments += [f"--allow-image={each}" for each in allowed_images]
    if places.for_namespace or crds_only:
        click.echo(as_yaml(for_namespace(places.for_namespace, home) if places.for_namespace else crds()), nl=False)
        return
    if not repository or parsed["image"] == EXAMPLE_IMAGE:
        click.echo("note: until --image and --repository are given, the Deployment has placeholders", err=True)
    arguments += [] if repository else [f"--repository={EXAMPLE_REPOSITORY}"]
    click.echo(as_yaml([*controller_manifests(parsed["image"], arguments, home), *crds()]), nl=False)
