"""The three promises, under any order of runs, signals, kills, suspends, failed calls, slow pulls and other writers."""

from contextlib import ExitStack
from datetime import datetime

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from krkn_plugins.model.errors import InputError
from krkn_plugins.testing.memory.api import How
from tests.memory.documents import (
    CANARY_IS_DOWN,
    WEB,
    chain,
    held_taint,
    killing,
    network_loss,
    policy,
    scale_down,
    scenario,
    taint,
)
from tests.memory.world import IN_PODS, new_world

HOLD, LONGEST_HOLD, FLOOR = 3, 5, 2
QUORUM = {"deploymentName": "quorum"}
DOCUMENTS = {
    "scale": [scale_down()],
    "scale under a policy": [scale_down(), policy(actionLimits={"maxDuration": f"{LONGEST_HOLD}s"})],
    "loss": [network_loss(count=2)],
    "container kill": [scenario("ContainerKill", matchers=WEB)],
    "taints": [taint(f"{HOLD}s", nodeNames=["node1", "node2"])],
    "taint that evicts kube-system": [taint(effect="NoExecute")],
    "kill that recovers too late": [
        scenario("GorillaKill", matchers={"labels": "app=slow"}, count=1, duration="6s", recoveryTimeout="2s")
    ],
    "kill above a floor": [killing(namespace="other", matchers=QUORUM, minAvailable=FLOOR, interval="2s")],
    "drain above a floor": [scenario("NodeDrain", cordon=True, nodeNames=["node2"], minAvailable=FLOOR, duration="1s")],
    "chain": [chain(scale_down(), "2s", killing())],
    "retried kill": [chain(killing(), strategy="retry")],
    "retry with an abort condition": [
        chain(scale_down(abortConditions=CANARY_IS_DOWN, breachedLimit={}), strategy="retry")
    ],
    "held taint": [chain(held_taint(), "4s", killing())],
    "held taint under a policy": [chain(held_taint(), "9s"), policy(actionLimits={"maxDuration": f"{LONGEST_HOLD}s"})],
}
WRITES = [
    ("create", "pods/eviction"),
    ("patch", "deployments"),
    ("patch", "nodes"),
    ("patch", "pods/ephemeralcontainers"),
    ("patch", "pods"),
    ("delete", "configmaps"),
    ("patch", "configmaps"),
    ("*", "*"),
]
# How long a request takes to reach a step's pod, or a stop a run, when nothing is in the way.
PASSING_ON_SECONDS = 1.5
names = st.sampled_from(list(DOCUMENTS))
pauses = st.sampled_from([0, 0.1, 0.3, 1, 2, 5])
places = st.integers(0, 3)


class AnyHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self._stack = ExitStack()
        self.world = world = self._stack.enter_context(new_world())
        world.deploy("web", 3)
        world.deploy("slow", 2, ready_after=4)
        world.deploy("quorum", 3, "other", ready_after=4)
        for name, namespace in (("canary", "other"), ("dns", "kube-system")):
            world.deploy(name, 1, namespace, nodeSelector={"name": "node1"})
        self.runs, self.judged, self.stops, self.calm = [], [], {}, True

    def live(self):
        return [each for each in self.runs if not each.is_over]

    def pick(self, place):
        return self.live()[-1 - place % len(self.live())]

    def launch(self, name, history=None, **options):
        run = self.world.run(*DOCUMENTS[name], allow_node_faults=True, **options)
        run.name, run.settings, run.history = name, options, [] if history is None else history
        run.history.append(run)
        self.runs.append(run)

    @initialize(name=names, pause=pauses, pull=st.sampled_from([0, 5]))
    def first(self, name, pause, pull):
        self.delay_a_pull(pull)
        self.start(name, pause, in_pods=False)

    @precondition(lambda self: len(self.live()) < 3)
    @rule(name=names, pause=pauses, in_pods=st.booleans())
    def start(self, name, pause, in_pods):
        if DOCUMENTS[name][0]["kind"] == "ChaosWorkflow":
            self.launch(name, **(IN_PODS if in_pods else {}))
        else:
            self.launch(name, ticks=3 if name == "kill above a floor" else 1)
        self.world.sleep(pause)

    @rule(seconds=pauses | st.just(20))
    def move_time(self, seconds):
        self.world.sleep(seconds)

    @precondition(live)
    @rule(place=places)
    def signal(self, place):
        self.pick(place).signal()

    @precondition(live)
    @rule(place=places, goes_on=st.booleans())
    def kill(self, place, goes_on):
        run = self.pick(place).kill()
        if goes_on:
            self.go_on_with(run)

    @precondition(live)
    @rule(place=places, seconds=st.sampled_from([4, 8, 30]), goes_on=st.booleans())
    def suspend_and_resume(self, place, seconds, goes_on):
        run, self.calm = self.pick(place), False
        run.suspend()
        if goes_on:
            self.go_on_with(run)
        self.world.sleep(seconds)
        run.resume()

    def go_on_with(self, run):
        first = run.history[0]
        own = (each for each in self.world.store.history if each.plural == "configmaps" and each.after)
        stored = (each.after["metadata"] for each in own if each.by is first.process)
        if found := next((each for each in stored if "workflow" in each["name"]), None):
            self.launch(run.name, run.history, **first.settings, **{"continue": found["labels"]["krkn-plugins/run"]})

    @rule(namespace=st.sampled_from(["shop", "other"]), pause=pauses)
    def stop(self, namespace, pause):
        self.world.stop(namespace)
        self.stops.setdefault(namespace, self.world.clock.now())
        self.world.sleep(pause)

    @rule()
    def recover(self):
        self.world.recover()

    @rule()
    def breach_the_abort_condition(self):
        self.world.scale(0, "canary", "other")
        self.world.sleep(1.5)
        self.world.scale(1, "canary", "other")

    @rule(write=st.sampled_from(WRITES), how=st.sampled_from(How), times=st.sampled_from([1, 8]))
    def fail_a_call(self, write, how, times):
        self.calm = False
        self.world.fail(*write, how, times=times if how is How.REFUSED else 1, seconds=11)

    @rule(write=st.sampled_from(WRITES), error=st.sampled_from([401, InputError("the token file cannot be read")]))
    def expire_a_token(self, write, error):
        self.calm = False
        self.world.fail(*write, error=error)

    @rule(seconds=st.sampled_from([2, 5]))
    def delay_a_pull(self, seconds):
        self.world.cluster.kubelet.pull_seconds.append(seconds)

    @rule()
    def revert_the_replicas(self):
        self.world.scale(3)

    @rule()
    def replace_the_pods(self):
        for pod in self.world.cluster.pods("shop", "web"):
            self.world.cluster.remove_pod("shop", pod.name)

    @invariant()
    def no_thread_has_crashed(self):
        assert self.world.clock.errors == []

    @invariant()
    def floors_and_flags_hold(self):
        for each in self.world.cluster.effects:
            assert not (each.action == "remove" and each.name.startswith("quorum") and each.ready_left < FLOOR), "floor"
        assert not any(run.effects for run in self.runs if run.name == "taint that evicts kube-system"), "flag"

    @invariant()
    def nothing_starts_after_an_abort(self):
        for run in self.runs:
            in_pods = bool(run.step_runs)
            for effect in run.effects if self.calm or not in_pods else ():
                if run.signalled_at:
                    assert effect.sent_at <= run.signalled_at + in_pods * PASSING_ON_SECONDS, "after a signal"
                if self.calm and effect.namespace in self.stops:
                    assert effect.sent_at <= self.stops[effect.namespace] + PASSING_ON_SECONDS, "after a stop"

    @invariant()
    def no_step_runs_twice(self):
        for run in (each for each in self.runs if each.name in ("chain", "held taint")):
            actions = [effect.action for each in run.history for effect in each.effects]
            assert len(actions) == len(set(actions)), "a step ran twice"

    @invariant()
    def each_report_is_true(self):
        for run in (each for each in self.runs if each.summary and each not in self.judged):
            self.judged.append(run)
            verdict, left_to_another = run.report["verdict"], len(run.history) > 1 and run is not run.history[-1]
            for check in (each for part in run.report["scenarios"] for each in part["checks"] if not each["passed"]):
                fired_at = datetime.fromisoformat(check["at"]).timestamp()
                assert not any(each.sent_at > fired_at + 0.001 for each in run.effects), "after an abort condition"
            if verdict != "dirty" and not left_to_another:
                ends = [each.ended_at for each in run.effects]
                assert all(end and end <= run.ended_at for end in ends), "a fault is left, and it does not say dirty"
            if verdict == "passed":
                self.check_the_pass(run)

    def check_the_pass(self, run):
        assert run.name != "kill that recovers too late" or self.came_back_in_time(run), "too late, yet passed"
        timed = [each for each in run.effects if each.action in ("scale", "taint", "network-loss")]
        if run.name in ("scale", "scale under a policy", "loss", "taints"):
            assert max(each.ended_at - each.at for each in timed) >= HOLD - 0.01, "not held for its time"
            assert max(each.at for each in timed) < min(each.ended_at for each in timed), "not held together"
        if "policy" in run.name:
            assert all(each.ended_at - each.at <= LONGEST_HOLD + 1 for each in timed), "held past the policy's limit"
        if run.name == "held taint":
            effects = {effect.action: effect for each in run.history for effect in each.effects}
            assert effects["taint"].ended_at >= effects["remove"].at, "a step ran without the held fault"

    def came_back_in_time(self, run):
        """Another run's victim may have had its replacement on the way."""
        [own] = run.effects
        others = (each for each in self.world.cluster.effects if each is not own and each.name.startswith("slow"))
        return any(own.at - 5 < each.at < own.at for each in others)

    def teardown(self):
        with self._stack:
            world = self.world
            world.until(lambda: not self.live())
            self.each_report_is_true()
            world.cluster.troubles.clear()
            world.sleep(30)
            self.no_thread_has_crashed()
            self.floors_and_flags_hold()
            self.nothing_starts_after_an_abort()
            self.no_step_runs_twice()
            for run in (each for each in self.runs if each.summary and len(each.history) == 1):
                named = {target["name"] for target in run.targets}
                assert {each.name for each in run.effects} <= named, "an effect is not in the report"
            for namespace in ("shop", "other"):
                world.recover(namespace).wait()
            assert (world.replicas(), world.taints(), world.traces()) == (3, [], []), "recover left something"
            assert all(each.ended_at for each in world.cluster.effects), "recover left a fault"


TestAnyHistory = AnyHistory.TestCase
TestAnyHistory.settings = settings(max_examples=150, stateful_step_count=8, suppress_health_check=list(HealthCheck))
