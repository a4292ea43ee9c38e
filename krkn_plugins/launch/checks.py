"""What a bundle needs, and what can be refused before the cluster is asked."""

import os
import socket
from collections.abc import Iterator
from pathlib import Path

from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import RunnerName, RunOptions
from krkn_plugins.runtime.coordination.needs import Needs
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.workflow.spec import Workflow

_OPERATOR_POD_PREFIX = "krkn-job-"


def needs_of(bundle: Bundle, options: RunOptions) -> Needs:
    if not bundle.runnables:
        raise InputError("there is nothing to run: the documents are all policies")
    # The Krkn operator starts a failed scenario three more times, which would repeat the damage.
    retried = os.environ.get("HOSTNAME", socket.gethostname()).startswith(_OPERATOR_POD_PREFIX)
    acts = any(not each.spec.read_only for each in bundle.scenarios)
    keyed = bool(options.run_key) or (retried and acts and not options.uncoordinated and not options.step_run_id)
    homes = [bundle.runnables[0].namespace] if keyed else []
    homes += (each.namespace for each in bundle.runnables if isinstance(each, Workflow))
    return Needs(bundle.scenarios, options, homes, keyed)


def check_options(bundle: Bundle, options: RunOptions) -> None:
    if problems := [*needs_of(bundle, options).missing_flags(), *_misfits(bundle, options)]:
        raise InputError(*problems)
    if options.report:
        try:
            # Emptied now, so that an earlier run's report cannot be taken for this one's.
            Path(options.report).write_text("")
        except OSError as error:
            raise InputError(
                f"cannot write the report {options.report} as uid {os.geteuid()}: {error.strerror}"
            ) from None


def _misfits(bundle: Bundle, options: RunOptions) -> Iterator[str]:
    in_containers = options.runner not in (None, RunnerName.LOCAL)
    if in_containers and not options.repository:
        yield f"the {options.runner} runner needs a repository: give --repository HOST/PATH, or REPOSITORY"
    for each in bundle.runnables:
        if isinstance(each, Workflow) and (options.run_for or options.ticks not in (None, 1)):
            yield "`ticks` and `for` limit a schedule, and a workflow has none: each step is one tick"
        # Such a container would go on for ever if this process died, and it keeps another time zone.
        endless = isinstance(each, Scenario) and each.spec.repeats and not (options.ticks or options.run_for)
        if in_containers and isinstance(each, Scenario) and (endless or each.spec.cron):
            yield f"{each.name} has a cron or endless schedule: use the local runner, or start its image yourself"
