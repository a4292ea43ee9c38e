"""The one place from which an audit reaches the app. It refuses whatever the plan does not list."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from krkn_plugins.audit.allowed import floor_of, kind_of
from krkn_plugins.audit.app import App, Entry
from krkn_plugins.audit.component import Component
from krkn_plugins.audit.documents import fields_of, load_on, scenario_of
from krkn_plugins.audit.outcome import CLEAN_ERROR_RATE, Outcome, Stopped
from krkn_plugins.audit.plan import ASK, REPLACE, WATCH, WATCH_SECONDS, WATCHED_PODS, AuditPlan, Step
from krkn_plugins.audit.rule import NotTried
from krkn_plugins.audit.settings import AuditSettings
from krkn_plugins.audit.trial import Trial
from krkn_plugins.audit.trials import Trials
from krkn_plugins.authoring.in_pod_kind import TimedKind
from krkn_plugins.authoring.kind import Kind
from krkn_plugins.authoring.middleware import Middleware
from krkn_plugins.cluster.resources import EVICTIONS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.cluster.view import ClusterView, pods_of
from krkn_plugins.faults.remove_pod.action import eviction_of
from krkn_plugins.kinds.dev_demo import DevDemo
from krkn_plugins.kinds.killing import Killing
from krkn_plugins.middleware.support.probes import Probe
from krkn_plugins.middleware.support.readers import Read, reading
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.objects import Json, Pod
from krkn_plugins.model.secret import shown_url
from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report.scenario_record import ScenarioRecord


class NotInPlan(NotTried):
    def __init__(self, what: str) -> None:
        super().__init__(f"the plan does not say that the audit may {what}")


class ConnectionWatch(TimedKind):
    """Notes whom pods talk to."""

    action = "connection-watch"

    def settings(self, view: ClusterView) -> Json:
        return {}


class PlannedActions:
    def __init__(
        self, plan: AuditPlan, app: App, settings: AuditSettings, guards: Sequence[Middleware], trials: Trials
    ) -> None:
        """`guards` go around every trial."""
        self.plan, self.context = plan, trials.context
        self._app, self._settings, self._guards, self._trials = app, settings, guards, trials

    def live_pods(self, component: Component) -> list[Pod]:
        return [each for each in pods_of(self.context.api, self._app.namespace, component.workload) if each.live]

    def require(self, trial: Trial) -> None:
        self._require(Step.of(trial), trial.title)

    @contextmanager
    def reading(self, probes: Sequence[Probe], interval: float | None) -> Iterator[Read]:
        for probe in probes:
            assert probe.http
            self._require_url(probe.http.url.content)
        measured = Measurements()
        try:
            with reading(probes, interval, self.context, measured) as read:
                yield read
        finally:
            if measured.leftovers:
                raise Stopped(Verdict.DIRTY, "; ".join(measured.leftovers))

    def watch(self, components: Sequence[Component]) -> ScenarioRecord | None:
        names: list[str] = []
        for component in components:
            self._require(Step(component.name, WATCH), f"watch {component.name}")
            # On the node's network, a pod sees the connections of the whole node.
            fit = [each.name for each in component.pods if each.ready and not (each.host_network or each.opts_out)]
            names += fit[:WATCHED_PODS]
        if not names:
            return None
        fields = {"matchers": {"podNames": names}, "count": "100%", "duration": f"{WATCH_SECONDS}s"}
        return self._trials.run(scenario_of("connections", self._app.namespace, ConnectionWatch, fields))

    def control(self, entry: Entry) -> str | None:
        """What is wrong with no fault."""
        outcome = Outcome(record := self._run("control", DevDemo, {}, entry))
        # It would be wrong both to go on and to heal.
        if record.verdict is Verdict.INCONCLUSIVE and not outcome.is_complete:
            raise Stopped(Verdict.INCONCLUSIVE, f"a control could not show the app's health: {record.message}")
        return None if record.verdict is Verdict.PASSED else outcome.trouble_before or record.message

    def run_trial(self, trial: Trial, pod: Pod | None) -> ScenarioRecord:
        """Without a `pod`, the victims are drawn from the workload."""
        self.require(trial)
        self._require_own(trial.component, pod)
        fields = fields_of(trial, self._settings, pod.name if pod else None)
        return self._run(trial.title, kind_of(trial), fields, self._app.entry_for(trial.component.name), trial.timeout)

    def replace_pod(self, component: Component, pod: Pod) -> bool:
        """Whether the guards let it go."""
        self._require(Step(component.name, REPLACE), f"replace the pods of {component.name}")
        self._require_own(component, pod)
        fields = {"matchers": {"podName": pod.name}, "minAvailable": floor_of(component, self._settings)}
        record = self._run(f"replace {pod.name}", Killing, fields)
        done = "was replaced" if record.hits else f"could not be replaced: {record.message}"
        self.context.recorder.note(f"the app had not recovered, and {pod.target} {done}")
        return bool(record.hits)

    def ask_to_evict(self, component: Component, pod: Pod) -> str | None:
        """Why a budget would refuse it. The pod stays."""
        self._require(Step(component.name, ASK), f"ask whether a pod of {component.name} may be evicted")
        self._require_own(component, pod)
        self.context.cancel.check()
        eviction = eviction_of(pod, {"dryRun": ["All"]})
        try:
            self.context.api.create(EVICTIONS, self._app.namespace, eviction, parent=pod.name, dry_run=True)
        except ApiError as error:
            if error.refused_by_budget or error.has_several_budgets:
                return error.detail
            raise NotTried(f"the dry run of an eviction failed: {error.detail}") from None
        return None

    def _require(self, step: Step, what: str) -> None:
        if step not in self.plan.steps:
            raise NotInPlan(what)

    def _require_url(self, url: str) -> None:
        if not self.plan.may_call(url):
            raise NotInPlan(f"call {shown_url(url)}")

    @staticmethod
    def _require_own(component: Component, pod: Pod | None) -> None:
        if pod and pod.owner != component.workload.as_owner:
            raise NotInPlan(f"touch {pod.target}")

    def _run(
        self, title: str, kind: type[Kind], fields: Json, entry: Entry | None = None, timeout: float | None = None
    ) -> ScenarioRecord:
        load = None
        if entry:
            self._require_url(entry.url)
            load = load_on(entry, self._settings.rate, timeout) | {"maxErrorRate": CLEAN_ERROR_RATE}
        scenario = scenario_of(title, self._app.namespace, kind, fields, load)
        around = sorted((*scenario.middlewares, *self._guards), key=lambda each: each.depth)
        return self._trials.run(replace(scenario, middlewares=tuple(around)))
