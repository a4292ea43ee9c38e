"""The audit as a kind, so that it has an image, and can be a file or a workflow's step."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryFile
from typing import ClassVar

from krkn_plugins.audit.app import App
from krkn_plugins.audit.documents import save
from krkn_plugins.audit.findings import Finding, dependencies_of, suspicions_of, workloads_of, worst_first
from krkn_plugins.audit.left_failing import report_left_failing
from krkn_plugins.audit.plan import AuditPlan, make_plan
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.proving import Proving
from krkn_plugins.audit.reading import AUDITED, read_app, reading_permissions
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.authoring.kind import Plan, RunScenario, Scenario, Undo
from krkn_plugins.cluster.resources import CLAIMS, ENDPOINT_SLICES, EVENTS, WORKLOADS, Permission, may, may_need
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.in_pod.inject import Inject
from krkn_plugins.faults.remove_pod.action import RemovePod, Strategy
from krkn_plugins.middleware.support.agent_pod import agent_permissions
from krkn_plugins.model.errors import Cancelled, ChaosError, InputError
from krkn_plugins.model.events import Reported
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import counted, some, suggestion
from krkn_plugins.trials.trials import Stopped, Trials

_STATUS_WORDS = {"proved": "proved", "not-reproduced": "not reproduced", "not-tried": "not tried"}


class Audit(AuditSettings):
    """Finds the weaknesses of a namespace and, if asked to, proves them with faults."""

    undo = Undo.AT_END
    conducts = True
    # It is the injector of all its trials.
    tools: ClassVar[tuple[str, ...]] = ("nft", "ip", "tc", "ss", "haproxy", "stress-ng")

    @property
    def only_reads(self) -> bool:
        return not self.prove

    @property
    def has_injector(self) -> bool:
        return self.prove

    @property
    def has_limits(self) -> bool:
        return self.prove

    @property
    def lifetime(self) -> Lifetime:
        return Lifetime.TICK if self.prove else Lifetime.INSTANT

    def permissions(self) -> set[Permission]:
        if not self.prove:
            return reading_permissions()
        changes = ("get", "patch", "watch") if self.allow_outage else ("get",)
        workloads = [*(may(each, *changes) for each in AUDITED), *(may(each, "get") for each in WORKLOADS.values())]
        faults = Inject.permissions() | RemovePod.permissions(Strategy.EVICT) | agent_permissions(self.as_data())
        faults |= may_need(CLAIMS, "get")
        return reading_permissions().union(faults, may(ENDPOINT_SLICES, "list"), may(EVENTS, "list"), *workloads)

    def plan(self, view: ClusterView, rng: Random) -> Plan:
        """For `plan`. Its own faults are planned one by one."""
        return Plan(spared=list(make_plan(self.read(view), self).lines()) if self.prove else ())

    def read(self, view: ClusterView) -> App:
        if not (app := read_app(view)).components:
            # A mistyped namespace lists as empty.
            lacks = "has no Deployment, StatefulSet or DaemonSet with replicas"
            raise InputError(f"namespace {view.namespace} does not exist, or {lacks}")
        services = [each["metadata"]["name"] for each in app.services]
        for given, known, what in (
            (self.workloads, app.components, "workload"),
            (self.optional, [*services, *app.components], "Service"),
        ):
            for name in (each for each in given if each not in known):
                raise InputError(f"namespace {view.namespace} has no {what} {name}; {suggestion(name, known)}")
        app.optional = self.optional
        return app

    def conduct(
        self, scenario: Scenario, context: Context, run: RunScenario, agreed: AuditPlan | None = None
    ) -> Result:
        """`agreed` is the plan that the user was shown."""
        if own := [each.key() for each in scenario.middlewares if each.key() in ("load", "testing")]:
            raise ChaosError(f"an audit takes no `{own[0]}` block; give it a `url`")
        context.cancel.sleep(self.wait)
        app = context.cancel.interruptible(lambda: self.read(ClusterView(context.api, context.namespace)))
        if self.prove and not (self.dry_run or context.options.dry_run):
            plan = make_plan(app, self)
            if agreed:
                plan = plan.within(agreed)
            else:
                for line in plan.lines():
                    context.recorder.note(f"plan: {line}")
            actions = PlannedActions(plan, app, self, scenario.middlewares, Trials(scenario, context, run))
            findings, result = self._prove(app, Proving(app, self, actions), context)
        else:
            findings = suspicions_of(app, self)
            suspected = counted(len(worst_first(findings)), "suspicion")
            result = Result(
                Verdict.SKIPPED, f"{suspected} in {counted(len(app.components), 'workload')}; none was tried"
            )
        for each in dict.fromkeys(app.unread):
            context.recorder.warn(f"not looked at: {each}")
        sections: dict[str, Sequence[Mapping[str, object]]] = {
            "workloads": workloads_of(app),
            "dependencies": dependencies_of(app),
            "findings": [each.as_json() for each in worst_first(findings)],
        }
        for section, entries in sections.items():
            for entry in entries:
                context.recorder.record(Reported(section, dict(entry)))
        for finding in (each for each in findings if self.save and each.status == "proved"):
            context.recorder.note(f"saved {save(finding, app, self)}")
        return result

    def _prove(self, app: App, proving: Proving, context: Context) -> tuple[list[Finding], Result]:
        stopped = None
        if self.save:
            _require_folder(Path(self.save))
        try:
            proving.run()
        except Stopped as stop:
            stopped = stop.result
        except Cancelled as cancelled:
            stopped = Result(Verdict.ABORTED, f"ended early by {cancelled}")
        except ChaosError as error:
            stopped = Result(Verdict.INCONCLUSIVE, str(error))
        if stopped and proving.runner.unrecovered:
            pods = report_left_failing(proving.runner.unrecovered, app, context)
            stopped = Result(stopped.verdict, f"{stopped.message}; {pods}")
        for each in (each for each in proving.findings if each.status == "suspected"):
            each.leave_untried("the audit stopped first")
        return proving.findings, self._judge(proving.findings, stopped, app)

    def _judge(self, findings: list[Finding], stopped: Result | None, app: App) -> Result:
        counts = Counter[str](each.status for each in findings)
        said = ", ".join(f"{counts[status]} {words}" for status, words in _STATUS_WORDS.items())
        said += f"; {stopped.message}" if stopped else ""
        if stopped and stopped.verdict is Verdict.DIRTY:
            return Result(Verdict.DIRTY, said)
        if counts["proved"] or stopped:
            return Result(stopped.verdict if stopped and not counts["proved"] else Verdict.FAILED, said)
        untried = [each.reason for each in findings if each.status == "not-tried"]
        # Whoever names rules wants an answer to each.
        # A dry run says nothing of how the app takes a fault.
        tried = any(each.outcome and each.status == "not-reproduced" for each in findings)
        if untried and (self.rules or not tried or not app.entries):
            return Result(Verdict.INCONCLUSIVE, f"{said}: {some(dict.fromkeys(untried), 3)}")
        if unseen := [each for each in app.unread if each.startswith("the pods' connections")]:
            return Result(Verdict.INCONCLUSIVE, f"{said}; not looked at: {unseen[0]}")
        if app.entries and all(each.is_health_check for each in app.entries):
            only = f"only health checks answered, such as {app.entries[0].shown}"
            return Result(Verdict.INCONCLUSIVE, f"{said}; {only}, so name a real request with --url")
        return Result(Verdict.PASSED, said if findings else "no weakness is suspected, so no fault was made")


def _require_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ChaosError(f"cannot save proofs in {folder}: {error.strerror}") from None
