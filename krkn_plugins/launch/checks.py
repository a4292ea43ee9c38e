"""What a bundle needs, and what can be refused before the cluster is asked."""

import os
import socket
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from krkn_plugins.authoring.kind import PodKind, Scenario
from krkn_plugins.cluster.resources import CONFIG_MAPS, WORKLOADS, Permission, may
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.documents.reader import expand
from krkn_plugins.launch.outputs import write_report
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.model.pod_state import PULL_SECRET_ADVICE
from krkn_plugins.model.words import some
from krkn_plugins.runtime.needs import Needs
from krkn_plugins.workflow.resolved import ImageStep, Workflow

_OPERATOR_POD_PREFIX = "krkn-job-"


def needs_of(bundle: Bundle, options: RunOptions) -> Needs:
    if not bundle.runnables:
        raise InputError("there is nothing to run: the documents are all policies")
    foreign = _has_foreign_steps(bundle)
    acts = foreign or any(not each.spec.only_reads for each in bundle.scenarios)
    # The Krkn operator starts a failed scenario three more times, which would repeat the damage.
    retried = os.environ.get("HOSTNAME", socket.gethostname()).startswith(_OPERATOR_POD_PREFIX)
    keyed = bool(options.run_key) or (retried and acts and not options.uncoordinated and not options.step_run_id)
    extra: defaultdict[str, set[Permission]] = defaultdict(set)
    if keyed:
        extra[bundle.runnables[0].namespace] |= may(CONFIG_MAPS, "create", "get", "patch", "delete")
    for each in bundle.runnables:
        if options.runner is RunnerName.POD:
            from krkn_plugins.workflow.runners.pods import pod_permissions

            extra[each.namespace] |= pod_permissions(options, foreign or any(s.middlewares for s in bundle.scenarios))
        if isinstance(each, Workflow):
            extra[each.namespace] |= set() if options.uncoordinated else may(CONFIG_MAPS, "create", "patch", "delete")
    homes = list(extra)
    if any(each.spec.protected_resources.labels for each in bundle.policies):
        for scenario in (each for each in bundle.scenarios if isinstance(each.spec, PodKind)):
            extra[scenario.namespace].update(Permission(resource, "get") for resource in WORKLOADS.values())
    for workflow in (each for each in bundle.workflows if each.rolls_back):
        for step in workflow.experiments.values():
            if isinstance(step, Scenario) and step.spec.lifetime is Lifetime.UNTIL_ROLLBACK:
                extra[step.namespace] |= may(CONFIG_MAPS, "create", "delete")
    return Needs(bundle.scenarios, options, homes, extra, keyed, foreign)


def home_of_pull_secret(bundle: Bundle, options: RunOptions) -> str:
    """The namespace of the first pod that is given it."""
    senders = [each for each in bundle.scenarios if each.starts_pods and options.runner is not RunnerName.POD]
    return senders[0].namespace if senders else bundle.runnables[0].namespace


def check_options(bundle: Bundle, options: RunOptions) -> None:
    misfits = [
        *_runner_misfits(bundle, options),
        *held_without_workflow(bundle, options),
        *_workflow_misfits(bundle, options),
    ]
    if problems := [*needs_of(bundle, options).missing_flags(), *dict.fromkeys(misfits)]:
        raise InputError(*problems)
    if len(set(options.output_files)) < len(options.output_files):
        raise InputError("two reports are to go to the same file; give each its own")
    for path in options.output_files:
        try:
            # Emptied now, so that an earlier run's report cannot be taken for this one's.
            # A named pipe's reader would take that for the end.
            if not Path(path).is_fifo():
                write_report(path, "")
        except OSError as error:
            who = f"as uid {os.geteuid()}"
            raise InputError(f"cannot write the report {path} {who}: {error.strerror}") from None


def refuse_left_out(bundle: Bundle, options: RunOptions) -> None:
    if options.strict and bundle.left_out:
        raise ChaosError(f"a strict run leaves nothing out: {some(bundle.left_out, 3)}")


def refuse_to_overwrite(paths: Iterable[str], options: RunOptions) -> None:
    inputs = {os.path.realpath(path) for path in expand(paths)}
    for report in options.output_files:
        if os.path.realpath(report) in inputs:
            raise InputError(f"the report {report} is one of the files to run, and would be overwritten")


def held_without_workflow(bundle: Bundle, options: RunOptions) -> Iterator[str]:
    """A step's container gets its scenario alone, and has its workflow in the options."""
    for each in bundle.runnables:
        if isinstance(each, Scenario) and each.spec.lifetime is Lifetime.WORKFLOW and not options.step_run_id:
            yield f"{each.name} has untilWorkflowEnds, but is not a step of a workflow, so nothing would lift its fault"


def _has_foreign_steps(bundle: Bundle) -> bool:
    return any(isinstance(each, ImageStep) for each in bundle.steps)


def _runner_misfits(bundle: Bundle, options: RunOptions) -> Iterator[str]:
    if bundle.check and (options.in_containers or _has_foreign_steps(bundle)):
        yield "a check runs on this machine, so it cannot go around a step in a container; use `load.image` there"
    if options.in_containers and bundle.scenarios and not options.repository:
        yield f"the {options.runner} runner needs a repository: give --repository HOST/PATH, or REPOSITORY"
    if options.runner is RunnerName.LOCAL and _has_foreign_steps(bundle) and not options.continue_run:
        yield "an image cannot be a step of the local runner; use docker or pod"
    if options.runner is RunnerName.POD and options.uncoordinated:
        yield "the pod runner cannot be uncoordinated: `recover` would take its pods for a dead run's"
    if options.runner is not RunnerName.POD:
        if options.service_account:
            yield "a service account is for the pod runner"
        if options.pull_secret and not any(each.starts_pods for each in bundle.scenarios):
            yield f"a pull secret is for the pod runner and for `from: cluster`; {PULL_SECRET_ADVICE}"
    for each in bundle.runnables if options.in_containers else ():
        # Such a container would go on for ever if this process died, and it keeps another time zone.
        if isinstance(each, Scenario) and (each.spec.cron or each.spec.is_endless(options)):
            yield f"{each.name} has a cron or endless schedule: use the local runner, or start its image"


def _workflow_misfits(bundle: Bundle, options: RunOptions) -> Iterator[str]:
    if bundle.workflows and (options.run_for or options.ticks not in (None, 1)):
        yield "`ticks` and `for` limit a schedule, and a workflow has none; it can have a `timeout`"
    stores_nothing = options.uncoordinated or needs_of(bundle, options).dry
    continues = options.continue_run or (options.detach_on_term and not options.run_id)
    if continues and (stores_nothing or not bundle.workflows):
        yield "only a workflow can detach or be continued, and not in a dry or uncoordinated run"
    for workflow in bundle.workflows if options.uncoordinated else ():
        if workflow.rolls_back:
            yield f"{workflow.name} cannot run uncoordinated: its rollback is kept in the cluster"
        for each in workflow.spec.templates:
            if each.waits_until_resumed:
                yield f"{workflow.name} cannot run uncoordinated: `resume` could not reach its gate {each.name}"
