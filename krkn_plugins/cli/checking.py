"""Commands that judge files and change nothing."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import click
from pydantic.alias_generators import to_camel

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.cli.flags import PATHS, SCOPE, SET, flags, given_by, load_bundle, run_inputs_named
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.documents.run_options import split_options
from krkn_plugins.documents.stored import without_cluster
from krkn_plugins.launch.checks import held_without_workflow, needs_of
from krkn_plugins.launch.preview import Preview, preview
from krkn_plugins.launch.spreading import spread
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.policy import POLICY_KIND
from krkn_plugins.model.words import printable, some
from krkn_plugins.packaging.inputs import access_inputs
from krkn_plugins.packaging.rbac import as_yaml, manifests
from krkn_plugins.report.mermaid import as_mermaid

_RBAC_INPUTS = [SCOPE, *run_inputs_named("uncoordinated", "run-key", "runner", "pull-secret", "agent-labels")]
_PLAN_INPUTS = [
    *_RBAC_INPUTS,
    *run_inputs_named(
        "seed",
        "verify-key",
        "repository",
        "plain-http",
        "service-account",
        "allow-node-faults",
        "allow-system-namespaces",
        "allow-many-namespaces",
    ),
    *access_inputs(),
]


@click.command(params=[PATHS, SET, *flags([SCOPE])])
def validate(paths: tuple[str, ...], settings: tuple[str, ...], **parsed: Any) -> None:
    """Check files. Needs no cluster."""
    options, sources = split_options(read_paths(paths))
    bundle = load_bundle(sources, given_by([SCOPE], parsed), settings, without_cluster)
    if problems := list(held_without_workflow(bundle, options)):
        raise InputError(*problems)
    _warn(bundle.warnings)
    for each in bundle.runnables:
        reach = each.reach if isinstance(each, Scenario) else None
        click.echo(
            f"valid: {each.subject.kind} " + (f"{each.name}, in {reach}" if reach else f"{each.namespace}/{each.name}")
        )
    for policy in bundle.policies:
        click.echo(f"valid: {POLICY_KIND} {policy.name}")
    for why in bundle.left_out:
        click.echo(f"left out: {printable(why)}")


@click.command(params=[PATHS, SET, *flags(_PLAN_INPUTS)])
@click.option("-o", "--output", type=click.Choice(["table", "json", "mermaid"]), default="table", help="Format.")
def plan(paths: tuple[str, ...], settings: tuple[str, ...], output: str, **parsed: Any) -> None:
    """Show what a run would do now. Exits 1 if it would be refused, or find no target.

    With `-o mermaid`, print the workflow's graph instead, with no cluster.
    """
    given = given_by(_PLAN_INPUTS, parsed)
    bundle = load_bundle(read_paths(paths), given, settings, without_cluster if output == "mermaid" else given.stored)
    if output == "mermaid":
        if not bundle.workflows:
            raise InputError("there is no workflow to draw")
        click.echo(as_mermaid(bundle.workflows))
        return
    shown = preview(bundle, given.options(), given.api())
    _warn(shown.warnings)
    if output == "json":
        data = asdict(shown, dict_factory=lambda pairs: {to_camel(key): value for key, value in pairs})
        click.echo(json.dumps(data, indent=2))
    else:
        click.echo("\n".join(map(printable, _lines(shown))))
    sys.exit(0 if shown.would_start else 1)


def _warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"warning: {printable(warning)}", err=True)


def _lines(shown: Preview) -> Iterator[str]:
    for step in shown.steps:
        yield f"{step.kind} {step.namespace}/{step.name}" + (f" (step {step.step})" if step.step else "")
        yield f"  matches  {some(step.matches, 20) or 'nothing to change'}"
        for victim in step.victims:
            where = f" in namespace {victim.namespace}" * bool(victim.namespace)
            yield (
                f"  would    {victim.action} {victim.kind} {victim.name}{where}"
                + victim.irreversible * " (irreversible)"
            )
        if step.traffic:
            yield f"  traffic  {step.traffic}"
        yield from (f"  guard    {each}" for each in step.guards)
        yield from (f"  problem  {each}" for each in step.problems)
    yield from (f"Missing permission: {each}" for each in shown.missing_permissions)
    yield from (f"Problem: {each}" for each in shown.problems)
    yield f"With --seed {shown.seed}, a run chooses the same targets while the matches stay the same."


@click.command(params=[PATHS, SET, *flags(_RBAC_INPUTS)])
@click.option("--service-account", metavar="NAMESPACE:NAME", help="Also print the bindings to this account.")
def rbac(paths: tuple[str, ...], settings: tuple[str, ...], service_account: str | None, **parsed: Any) -> None:
    """Print the least Role that the files need. Needs no cluster."""
    given = given_by(_RBAC_INPUTS, parsed)
    namespace, _, name = (service_account or "").partition(":")
    if service_account is not None and not (namespace and name):
        raise InputError("--service-account: should be NAMESPACE:NAME")
    bundle, options = load_bundle(read_paths(paths), given, settings, None), given.options()
    if patterned := [each for each in bundle.scenarios if each.reach and each.reach.pattern]:
        raise InputError(f"{patterned[0].name} names its namespaces by a pattern; give each in turn with -n")
    needs = needs_of(spread(bundle, options.model_copy(update={"allow_many_namespaces": True}), None, None), options)
    documents = manifests(needs.permissions(), (namespace, name) if name else None)
    click.echo(as_yaml(documents), nl=False)
