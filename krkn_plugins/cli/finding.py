"""`audit`, `search` and `compare`."""

import re
import sys
from dataclasses import replace
from functools import partial
from typing import Any

import click

from krkn_plugins.audit.kind import Audit, conduct_audit
from krkn_plugins.audit.plan import make_plan
from krkn_plugins.audit.rule import all_rules
from krkn_plugins.audit.search import as_search
from krkn_plugins.cli.flags import CHECK, PATHS, SET, flags, given_by, load_bundle, starting_with, with_check
from krkn_plugins.cli.reach import say
from krkn_plugins.cli.running import RUN_INPUTS, start
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.launch.checks import needs_of, refuse_to_overwrite
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import AUDIT_KIND
from krkn_plugins.packaging.inputs import global_inputs, image_inputs
from krkn_plugins.report import compare as comparing
from krkn_plugins.report.reading import read_report
from krkn_plugins.runtime.guards.rules import refuse_closed_namespace

_NOT_FOR_ONE_AUDIT = ("when", "interval", "cron", "wait", "ticks", "for", "testing")
_SEVERAL = ("url", "optional", "workloads", "rules", "ignore")
_LOAD = "A file with a load block, such as a journey, to send in place of the GETs that it would look for."
_AUDIT_INPUTS = [
    replace(each, description=_LOAD) if each.name == "load" else each
    for each in (*image_inputs(AUDIT_KIND), *global_inputs())
    if each.path[0] != "source" and each.name not in _NOT_FOR_ONE_AUDIT
]


def _complete_rules(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    earlier, comma, _ = typed.rpartition(",")
    others = (each.name for each in all_rules() if each.name not in earlier.split(","))
    return starting_with((earlier + comma + name for name in others), context, parameter, typed)


@click.command(params=[*flags(_AUDIT_INPUTS, rules=_complete_rules), *CHECK])
@click.option("-y", "--yes", is_flag=True, help="With --prove, start without asking.")
def audit(yes: bool, **parsed: Any) -> None:
    """Find the weaknesses of a namespace. With --prove, try each with a fault, and exit with 1 if one is proved."""
    parsed |= {name: ((" " if name == "url" else ",").join(parsed[name]),) for name in _SEVERAL if parsed[name]}
    given = given_by(_AUDIT_INPUTS, parsed)
    # Like the other commands, it also takes the block itself.
    files = [each for each, text in given.values.items() if each.name == "load" and not re.search(r"^\{|: |://", text)]
    given = replace(given, files=files)
    bundle, options = with_check(given.bundle(AUDIT_KIND), parsed), given.options()
    [scenario] = bundle.scenarios
    if isinstance(spec := scenario.spec, Audit) and spec.prove:
        if problems := list(needs_of(bundle, options).missing_flags()):
            raise InputError(*problems)
        api = given.api()
        app = spec.read(ClusterView(api, scenario.namespace))
        refuse_closed_namespace(api, scenario, bundle.policies, fail_closed=False)
        plan = make_plan(app, spec)
        click.echo(f"In namespace {scenario.namespace} on {api.connection.server}, this audit may:", err=True)
        for line in plan.lines():
            click.echo(f"  - {line}", err=True)
        if not (yes or options.dry_run):
            _ask()
        bundle = replace(bundle, runnables=[replace(scenario, conduct=partial(conduct_audit, agreed=plan))])
    start(bundle, options, given)


def _ask() -> None:
    try:
        agreed = click.confirm("Go on?", err=True)
    except click.Abort:
        raise InputError("nothing was done; answer the question, or give --yes") from None
    if not agreed:
        raise InputError("nothing was done")


@click.command(params=[PATHS, SET, *CHECK, *flags(RUN_INPUTS)])
@click.option("--vary", required=True, metavar="FIELD=LOW..HIGH", help="Such as latency=10ms..2s.")
def search(paths: tuple[str, ...], settings: tuple[str, ...], vary: str, **parsed: Any) -> None:
    """Find the smallest fault that breaks the limits of a scenario."""
    given = given_by(RUN_INPUTS, parsed)
    options = given.options()
    refuse_to_overwrite(paths, options)
    bundle = with_check(load_bundle(read_paths(paths), given, settings, given.stored), parsed)
    if bundle.workflows or len(bundle.scenarios) != 1:
        raise InputError("a search takes one scenario, and no workflow")
    if options.in_containers or options.dry_run or bundle.scenarios[0].spec.dry_run:
        raise InputError("a search runs real faults from this process, so it takes no other runner and no dry run")
    start(replace(bundle, runnables=[as_search(bundle.scenarios[0], vary)]), options, given)


@click.command()
@click.argument("old", metavar="OLD.json", type=click.Path(readable=False))
@click.argument("new", metavar="NEW.json", type=click.Path(readable=False))
def compare(old: str, new: str) -> None:
    """Compare two JSON reports. Exits 1 on a regression that is beyond noise, or if they could not show one."""
    found = comparing.compare(read_report(old), read_report(new))
    for label, lines in (("note", found.notes), ("cannot tell", found.doubts), ("regression", found.regressions)):
        for line in lines:
            say(f"{label}: {line}")
    if found.regressions or found.doubts:
        sys.exit(1)
    say("No regression.")
