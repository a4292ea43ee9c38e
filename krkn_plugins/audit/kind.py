"""The audit as a kind, so that it has an image, and can be a file or a workflow's step."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from random import Random
from tempfile import TemporaryFile
from typing import ClassVar

from krkn_plugins.audit.app import App
from krkn_plugins.audit.documents import save
from krkn_plugins.audit.findings import dependencies_of, finding_as_json, suspicions_of, workloads_of, worst_first
from krkn_plugins.audit.plan import AuditPlan, make_plan
from krkn_plugins.audit.planned_actions import PlannedActions
from krkn_plugins.audit.proving import Proving
from krkn_plugins.audit.reading import AUDITED, read_app, reading_permissions
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trials import Trials
from krkn_plugins.audit.verdict import judge_audit
from krkn_plugins.authoring.kind import Plan, RunScenario, Scenario, Undo
from krkn_plugins.cluster.resources import CLAIMS, ENDPOINT_SLICES, EVENTS, WORKLOADS, Permission, may, may_need
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.in_pod.inject import Inject
from krkn_plugins.faults.remove_pod.action import RemovePod, Strategy
from krkn_plugins.load.agent_pod import agent_permissions
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.events import Reported
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import counted, suggestion


class Audit(AuditSettings):
    """Finds the weaknesses of a namespace and, if asked to, proves them with faults."""

    undo = Undo.AT_END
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
            for name in given:
                if name not in known:
                    raise InputError(f"namespace {view.namespace} has no {what} {name}; {suggestion(name, known)}")
        app.optional = self.optional
        return app


def conduct_audit(scenario: Scenario, context: Context, run: RunScenario, agreed: AuditPlan | None = None) -> Result:
    """`agreed` is the plan that the user was shown."""
    audit, recorder = scenario.spec, context.recorder
    assert isinstance(audit, Audit)
    if own := [each.key() for each in scenario.middlewares if each.key() in ("load", "testing")]:
        raise ChaosError(f"an audit takes no `{own[0]}` block; give it a `url`")
    context.cancel.sleep(audit.wait)
    app = context.cancel.interruptible(lambda: audit.read(ClusterView(context.api, context.namespace)))
    if audit.prove and not (audit.dry_run or context.options.dry_run):
        plan = make_plan(app, audit)
        if agreed:
            plan = plan.within(agreed)
        else:
            for line in plan.lines():
                recorder.note(f"plan: {line}")
        if audit.save:
            _require_folder(Path(audit.save))
        actions = PlannedActions(plan, app, audit, scenario.middlewares, Trials(scenario, context, run))
        findings, stopped = Proving(app, audit, actions).run()
        result = judge_audit(findings, stopped, app, names_rules=bool(audit.rules))
    else:
        findings = suspicions_of(app, audit)
        suspected = counted(len(worst_first(findings)), "suspicion")
        result = Result(Verdict.SKIPPED, f"{suspected} in {counted(len(app.components), 'workload')}; none was tried")
    for each in dict.fromkeys(app.unread):
        recorder.warn(f"not looked at: {each}")
    sections: dict[str, Sequence[Mapping[str, object]]] = {
        "workloads": workloads_of(app),
        "dependencies": dependencies_of(app),
        "findings": [finding_as_json(each) for each in worst_first(findings)],
    }
    for section, entries in sections.items():
        for entry in entries:
            recorder.record(Reported(section, dict(entry)))
    for finding in findings:
        if audit.save and finding.status == "proved":
            recorder.note(f"saved {save(finding, app, audit)}")
    return result


def _require_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ChaosError(f"cannot save proofs in {folder}: {error.strerror}") from None
