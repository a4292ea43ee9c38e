import json
from collections import Counter
from copy import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from krkn_plugins.model.events import StepChanged
from krkn_plugins.model.verdicts import Phase, Result, Verdict
from krkn_plugins.workflow.engine import messages
from krkn_plugins.workflow.engine.state import Checkpoint, restore
from krkn_plugins.workflow.engine.step import step
from tests.unit.loading import only


def experiment(name, *after, **more):
    inline = {"kind": "DevDemo", "scenario": {}}
    return {"name": name, "type": "experiment", "experiment": inline, "dependencies": after, **more}


def delay(name, *after, duration="10s"):
    return {"name": name, "type": "delay", "delay": {"duration": duration}, "dependencies": after}


def gate(name, *after, **suspend):
    return {"name": name, "type": "suspend", "suspend": suspend, "dependencies": after}


def group(name, members, *after):
    return {"name": name, "type": "parallel", "parallel": {"templates": members}, "dependencies": after}


def condition(name, read, if_true, if_false, *after):
    branch = {"expression": f"templates.{read}.phase == 'Completed'", "ifTrue": if_true, "ifFalse": if_false}
    return {"name": name, "type": "condition", "condition": branch, "dependencies": after or [read]}


class World:
    """Plays the driver, and checks at every command what must always hold."""

    def __init__(self, *templates, strategy="abort", cap=0, **more):
        spec = {"templates": templates, "errorHandling": {"strategy": strategy}, "execution": {"maxParallelism": cap}}
        metadata = {"name": "w", "namespace": "n"}
        self.graph = only(json.dumps({"kind": "ChaosWorkflow", "metadata": metadata, "spec": spec | more})).graph
        self.state = restore(self.graph, Checkpoint())
        self.cap, self.now, self.stopping = cap, 0, False
        self.phases = dict.fromkeys(self.graph.nodes, Phase.PENDING)
        self.timers, self.running, self.cancelled, self.closes = [], [], set(), []
        self.starts, self.entries = Counter(), Counter()
        self.send(messages.Began(0))

    def send(self, event):
        earlier, untouched = self.state, copy(self.state)
        self.state, commands = step(earlier, event)
        assert earlier == untouched
        for command in commands:
            self._obey(command)
        if self.state.closing and not self.ended:
            self.send(messages.Closed(self.now))
        return self

    def _obey(self, command):
        match command:
            case messages.Timer():
                self.timers.append(command)
            case messages.StartStep(name, _, True):
                assert name in self.running
            case messages.StartStep(name, attempt):
                self.starts[name] += 1
                assert (attempt, name in self.running, self.stopping) == (self.starts[name], False, False)
                assert Phase.PAUSED not in self.phases.values()
                self.running.append(name)
            case messages.CancelStep(name):
                assert name in self.running
                self.cancelled.add(name)
            case messages.Close(revert):
                assert not self.running
                self.closes.append(revert)
            case StepChanged(name, status):
                self._check_change(name, status.phase)
        delays = [n for n, node in self.graph.nodes.items() if node.template.delay and self.phases[n] is Phase.RUNNING]
        assert not self.cap or len(self.running) + len(delays) <= self.cap

    def _check_change(self, name, phase):
        node = self.graph.nodes[name]
        assert not self.phases[name].ended
        if self.phases[name] is Phase.PENDING:
            assert all(self.phases[each].ended for each in (*node.dependencies, *node.choosers))
            assert all(self.phases[each] is not Phase.PENDING for each in node.groups)
            self.entries[name] += phase is not Phase.SKIPPED
        self.phases[name] = phase

    @property
    def ended(self):
        return self.state.overall.phase.ended

    def finish(self, name, verdict="passed"):
        self.running.remove(name)
        self.cancelled.discard(name)
        return self.send(messages.StepEnded(self.now, name, Result(Verdict(verdict), verdict)))

    def pass_time(self):
        self.timers.remove(timer := min(self.timers))
        self.now = max(self.now, timer.at)
        return self.send(timer)

    def crash(self):
        self.state, self.timers = restore(self.graph, self.state.checkpoint_of(self.graph.nodes)), []
        return self.send(messages.Began(self.now))

    def summary(self):
        return " ".join(f"{name}:{phase}" for name, phase in self.phases.items()), self.state.overall.phase


@st.composite
def graphs(draw):
    """Every edge points forward, and nothing but a later template waits for a group's end."""
    names = [f"s{index}" for index in range(draw(st.integers(1, 9)))]
    templates, ends_after = [], {}
    for index, name in enumerate(names):
        earlier = [each for each in names[:index] if ends_after.get(each, 0) < index]
        after = draw(st.lists(st.sampled_from(earlier), max_size=3)) if earlier else []
        later = names[index + 1 :]
        kind = draw(st.sampled_from(["experiment"] * 3 + ["delay", "gate", "group", "condition"]))
        if kind == "group" and later:
            members = draw(st.lists(st.sampled_from(later), min_size=1, max_size=3))
            for each in (name, *(each for each, last in ends_after.items() if last >= index)):
                ends_after[each] = max(ends_after.get(each, 0), *map(names.index, members))
            templates.append(group(name, members, *after))
        elif kind == "condition" and after:
            targets = st.sampled_from([None, *later])
            templates.append(condition(name, after[0], draw(targets), draw(targets), *after))
        elif kind == "gate":
            templates.append(gate(name, *after, **draw(st.sampled_from([{}, {"timeout": "5s"}]))))
        elif kind == "delay":
            templates.append(delay(name, *after))
        else:
            templates.append(experiment(name, *after, timeout=draw(st.sampled_from([None, "7s"]))))
    return templates


@settings(max_examples=400)
@given(graphs(), st.sampled_from(["abort", "continue", "retry", "rollback"]), st.integers(0, 2), st.randoms())
def test_any_graph_in_any_order(templates, strategy, cap, rng):
    world = World(*templates, strategy=strategy, cap=cap)
    last_verdicts = {}

    for _ in range(200):
        if world.ended:
            break
        moves = [*world.running, *world.state.gates, *["time"] * bool(world.timers)]
        assert moves, "it is stuck"
        move, luck = rng.choice(moves), rng.randrange(40)
        if luck == 39:
            world.stopping = True
            world.send(messages.AbortRequested(world.now, "a test"))
        elif luck > 35:
            world.crash()
        elif move == "time":
            world.pass_time()
        elif move in world.running:
            verdicts = ["aborted", "passed"] if move in world.cancelled else ["passed"] * 4 + ["skipped", "failed"]
            last_verdicts[move] = rng.choice([*verdicts, "failed", "dirty"])
            world.finish(move, last_verdicts[move])
            world.stopping |= last_verdicts[move] == "dirty"
        else:
            world.send(messages.Approved(world.now, move))

    phase, phases = world.state.overall.phase, set(world.phases.values())
    assert world.ended
    assert not world.running
    assert not phases & {Phase.RUNNING, Phase.PAUSED}
    assert max(world.starts.values(), default=0) <= (4 if strategy == "retry" else 1)
    assert all(
        world.phases[name] is Phase.FAILED for name, last in last_verdicts.items() if last in ("failed", "dirty")
    )
    assert (phase is Phase.FAILED) == (Phase.FAILED in phases)
    if world.state.ending is None:
        for name, node in world.graph.nodes.items():
            assert world.phases[name].ended
            if not (node.choosers or node.groups):
                live = not node.dependencies or any(world.entries[each] for each in node.dependencies)
                assert world.entries[name] == live


BRANCHES = (
    experiment("hit"),
    delay("pause", "hit"),
    condition("ok", "hit", "yes", "no", "pause"),
    experiment("yes"),
    experiment("more", "yes"),
    experiment("no"),
    experiment("join", "more", "no"),
)


def test_a_join_follows_the_true_branch():
    world = World(*BRANCHES).finish("hit").pass_time().finish("yes").finish("more").finish("join")

    assert (world.phases["no"], world.state.overall.phase) == (Phase.SKIPPED, Phase.COMPLETED)


@pytest.mark.parametrize("strategy", ["abort", "retry", "rollback"])
def test_a_failure_that_is_read_takes_the_branch_and_is_not_lost(strategy):
    world = World(*BRANCHES, strategy=strategy).finish("hit", "failed").pass_time().finish("no").finish("join")

    phases = "hit:Failed pause:Completed ok:Completed yes:Skipped more:Skipped no:Completed join:Completed"
    assert world.summary() == (phases, Phase.FAILED)
    assert True not in world.closes


def test_a_step_waits_only_for_its_own_dependencies():
    world = World(experiment("slow"), experiment("quick"), experiment("next", "quick")).finish("quick")

    assert world.running == ["slow", "next"]


def test_a_group_holds_its_members_and_fails_with_one():
    templates = experiment("first"), group("both", ["a", "b"], "first"), experiment("a"), experiment("b")
    world = World(*templates, strategy="continue")

    assert world.running == ["first"]
    assert world.finish("first").finish("a", "failed").phases["both"] is Phase.RUNNING
    assert world.finish("b").phases["both"] is Phase.FAILED


def test_retries_back_off_and_then_abort():
    world = World(experiment("a"), experiment("b", "a"), strategy="retry")

    times = [world.finish("a", "failed").pass_time().now for _ in range(3)]

    assert times == [1, 3, 7]
    assert world.finish("a", "failed").summary() == ("a:Failed b:Pending", Phase.FAILED)


def test_a_retry_that_a_floor_holds_back_does_not_make_good_a_failure():
    world = World(experiment("a"), strategy="retry", errorHandling={"strategy": "retry", "retries": 1})

    assert world.finish("a", "failed").pass_time().finish("a", "skipped").summary() == ("a:Failed", Phase.FAILED)


def test_a_gate_holds_everything_new_and_one_approval_opens_one():
    world = World(experiment("long"), gate("one"), gate("two", timeout="1m"), experiment("next", "long"))

    world.finish("long").send(messages.Approved(0, "one"))

    assert (world.running, world.state.overall.phase) == ([], Phase.PAUSED)
    assert world.pass_time().running == ["next"]
    assert [world.state.steps[name].message for name in ("one", "two")] == ["approved", "timed out after 1m"]
    assert World(gate("g", timeout="1m", onTimeout="abort")).pass_time().summary() == ("g:Aborted", Phase.ABORTED)


def test_timeouts_cancel_and_fail():
    step_level = World(experiment("a", timeout="5s")).pass_time()
    whole = World(experiment("a"), delay("b", duration="1h"), timeout="5s", strategy="rollback").pass_time()

    assert step_level.cancelled == whole.cancelled == {"a"}
    assert step_level.finish("a", "aborted").summary() == ("a:Failed", Phase.FAILED)
    assert (whole.finish("a", "aborted").summary(), whole.closes) == (("a:Aborted b:Aborted", Phase.FAILED), [True])


def test_a_delay_keeps_its_deadline_across_a_crash():
    world = World(delay("a", duration="10s"))
    world.now = 6

    assert world.crash().pass_time().now == 10


def test_depth_needs_no_recursion():
    nested = [group(f"g{index}", [f"g{index + 1}"]) for index in range(1500)]
    state = restore(
        only(
            json.dumps(
                {
                    "kind": "ChaosWorkflow",
                    "metadata": {"name": "w", "namespace": "n"},
                    "spec": {"templates": [*nested, gate("g1500")]},
                }
            )
        ).graph,
        Checkpoint(),
    )

    state, _ = step(step(state, messages.Began(0))[0], messages.Approved(1, "g1500"))
    state, _ = step(state, messages.Closed(1))

    assert (state.steps["g0"].phase, state.overall.phase) == (Phase.COMPLETED, Phase.COMPLETED)
