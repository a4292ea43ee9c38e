"""After a run the cluster is as it was, or every output says `dirty`."""

import logging
from unittest.mock import patch

import pytest

from krkn_plugins.model.errors import InputError
from krkn_plugins.report import output_queue
from krkn_plugins.testing.memory.store import Refused
from krkn_plugins.workflow.driver import Driver
from tests.memory.documents import chain, held_taint, killing, network_loss, scale_down, taint
from tests.memory.world import IN_PODS

UNREADABLE_TOKEN = InputError("the token file cannot be read")


@pytest.mark.parametrize("error", [UNREADABLE_TOKEN, RuntimeError("a bug"), 401, 500], ids=str)
@pytest.mark.parametrize("call", [("delete", "configmaps"), ("get", "nodes"), ("patch", "nodes")], ids="-".join)
def test_one_error_in_an_undo_does_not_abandon_the_rest(world, call, error):
    run = world.run(taint("5s", nodeNames=["node1", "node2"]), allow_node_faults=True)
    world.until_effects(2)
    world.sleep(4.5)
    world.fail(*call, error=error)

    run.wait()

    if isinstance(error, RuntimeError):
        assert (run.report["verdict"], len(world.taints())) == ("dirty", call[1] == "nodes")
        assert world.recover().wait().exit_status == 0
    else:
        assert run.report["verdict"] == "passed"
    assert (world.taints(), world.traces()) == ([], [])


def test_an_error_in_the_driver_lifts_the_faults_of_its_steps(world):
    world.deploy()
    run = world.run(chain(held_taint(), scale_down("10m")), allow_node_faults=True)
    world.until_effects(2)

    with patch.object(Driver, "_turn", side_effect=RuntimeError("a bug")):
        run.ends("failed", "a bug")

    assert (world.replicas(), world.taints(), world.traces()) == (3, [], [])
    assert world.progress().verdict == "failed"


def step_in_its_fault(world, workflow=False):
    world.deploy()
    run = world.run(chain(scale_down("30s")) if workflow else scale_down("30s"), **IN_PODS)
    world.until_effects()
    world.sleep(1)
    return run, run.step_runs[0]


@pytest.mark.parametrize("workflow", [False, True])
def test_a_step_whose_pod_fails_with_no_exit_status_is_lifted(world, workflow):
    run, step = step_in_its_fault(world, workflow)

    step.kill()

    run.ends("failed", "its pod failed")
    assert (world.replicas(), world.traces()) == (3, [])
    assert run.targets[0]["liftedAt"]


def test_a_step_that_cannot_be_followed_is_lifted(world):
    run, step = step_in_its_fault(world)
    step.suspend()

    world.fail("get", "pods", by=run, error=500, times=150)

    run.ends("failed")
    assert (world.replicas(), world.traces()) == (3, [])


def test_a_run_lifts_what_its_step_could_not(world):
    run, step = step_in_its_fault(world)

    world.fail("*", "*", by=step, error=401, times=10_000)

    run.ends("failed", "its run had to lift")
    assert (world.replicas(), world.traces()) == (3, [])


def test_what_neither_step_nor_run_can_lift_is_dirty(world):
    run, step = step_in_its_fault(world)
    world.fail("patch", "deployments", error=403, times=10_000)

    step.kill()

    run.ends("dirty", "scale of Deployment web is not undone")


@pytest.mark.parametrize("runner", [{}, IN_PODS], ids=["local", "pod"])
def test_a_workflow_stores_that_it_is_dirty(world, runner):
    world.deploy()
    run = world.run(chain(scale_down()), **runner)
    world.until_effects()

    world.scale(7)

    run.ends("dirty", "someone else set its replicas to 7")
    assert (world.progress().verdict, world.replicas()) == ("dirty", 7)


@pytest.mark.parametrize("runner", [{}, IN_PODS], ids=["local", "pod"])
def test_a_fault_cannot_be_held_for_a_workflow_that_is_not_there(world, runner):
    run = world.run(held_taint(), allow_node_faults=True, **runner).wait()

    assert isinstance(run.error, InputError)
    assert "untilWorkflowEnds" in str(run.error)
    assert run.effects == []


class Unread(logging.Handler):
    """Like a pipe that nobody reads."""

    def __init__(self, world):
        super().__init__()
        self.world, self.is_read, self.lines = world, False, []

    def handle(self, record):
        """Without the handler's lock, which the simulated clock does not know."""
        self.world.clock.wait_until(lambda: self.is_read)
        self.lines.append(record.getMessage())


@pytest.fixture
def unread(world):
    logger = logging.getLogger("krkn_plugins")
    level, handler = logger.level, Unread(world)
    logger.setLevel(logging.INFO)
    with patch.object(logger, "handlers", [handler]), patch.object(output_queue.OutputQueue, "abandoned", False):
        yield handler
    logger.setLevel(level)


def test_a_log_that_nobody_reads_holds_up_nothing(world, unread):
    world.deploy()

    [effect] = world.run(scale_down("2s")).ends("passed").effects

    assert effect.ended_at - effect.at == pytest.approx(2, abs=0.1)


def test_log_lines_past_the_limit_are_dropped_and_counted(world, unread):
    world.deploy()
    with patch.object(output_queue, "MOST_WAITING_LINES", 2):
        run = world.run(scale_down("2s"))
        world.until(lambda: world.cluster.effects and world.replicas() == 3)
        world.sleep(0.1)
        unread.is_read = True
        run.ends("passed")

    assert "1 log line was dropped, since nothing was reading the log" in unread.lines


def test_a_flood_of_lines_is_written_in_batches_and_in_order(world):
    output, written = output_queue.OutputQueue(), []
    for number in range(300):
        output.put(lambda number=number: written.append((number, world.clock.now())))
        world.sleep(0.001)
    output.close()

    numbers, times = zip(*written, strict=True)
    assert (numbers, len(set(times)) < 20) == (tuple(range(300)), True)


def quota_on(world, *plurals):
    def admit(plural, body):
        if plural in plurals and "resourceVersion" not in body["metadata"]:
            raise Refused(403, f"exceeded quota: full, requested: count/{plural}=1")

    world.store.admission.append(admit)


def test_a_stop_ends_and_blocks_runs_when_no_config_map_can_be_created(world):
    world.deploy()
    run = world.run(killing(interval="5s"))
    world.until_effects()
    quota_on(world, "configmaps")

    assert world.stop().wait().exit_status == 0

    run.ends("aborted", "the stop on namespace shop")
    world.run(killing()).ends("aborted", "kept from starting")
    assert len(world.cluster.effects) == 1
    world.stop(clear=True).wait()
    world.run(killing()).ends("passed")


def test_a_stop_that_cannot_be_stored_at_all_still_ends_the_runs(world):
    world.deploy()
    run = world.run(scale_down("10m"))
    world.until_effects()
    quota_on(world, "configmaps", "leases")

    stop = world.stop().wait()

    assert (stop.exit_status, "new ones are not blocked" in stop.output) == (1, True)
    run.ends("aborted", "the stop on namespace shop")
    assert world.replicas() == 3


@pytest.mark.parametrize("lease_remains", [True, False])
@pytest.mark.parametrize("command", ["recover", "stop"])
def test_a_dead_run_is_lifted_when_no_lease_can_be_created(world, command, lease_remains):
    world.deploy()
    run = world.run(scale_down("10m"))
    world.until_effects()
    run.kill()
    world.sleep(20)
    for lease in () if lease_remains else world.store.list("leases"):
        world.store.delete("leases", "shop", lease["metadata"]["name"])
    quota_on(world, "leases")

    assert getattr(world, command)().wait().exit_status == 0

    assert (world.replicas(), world.traces()) == (3, [])


def no_room_for(world, section, key, count):
    def admit(plural, body):
        if plural == "pods" and len(body.get(section, {}).get(key, ())) > count:
            raise Refused(500, "etcdserver: request is too large")

    world.store.admission.append(admit)


def test_an_injector_whose_status_does_not_fit_never_acts(world):
    world.deploy()
    no_room_for(world, "status", "ephemeralContainerStatuses", 0)

    run = world.run(network_loss("60s"), start_timeout="15s").ends("failed", "did not start in time")

    world.sleep(120)
    assert (run.effects, world.traces()) == ([], [])


@pytest.mark.parametrize(("duration", "verdict"), [("30s", "aborted"), ("10m", "dirty")])
def test_a_fault_whose_stopper_does_not_fit_is_never_said_to_be_gone_early(world, duration, verdict):
    world.deploy()
    no_room_for(world, "spec", "ephemeralContainers", 2)
    run = world.run(network_loss(duration))
    world.until_effects()

    [effect] = run.signal().ends(verdict).effects

    assert (effect.ended_at is None) == (verdict == "dirty") == bool(world.traces())


@pytest.mark.parametrize(
    "padding",
    [
        {
            "spec": {
                "ephemeralContainers": [{"name": f"old{each}", "args": ["lift", '{"name": ""}']} for each in range(500)]
            }
        },
        {"metadata": {"annotations": {"large": "x" * 2**20}}},
    ],
    ids=["containers", "bytes"],
)
def test_a_pod_with_no_room_is_passed_over(world, padding):
    world.deploy(replicas=1)
    with patch.object(world.store, "on_write", []):
        world.store.patch("pods", "shop", world.cluster.ready_pods("shop", "web")[0], padding)

    run = world.run(network_loss()).ends("skipped", "no safe room for an injector")

    assert (run.effects, world.traces()) == ([], [])


def test_an_undo_outlasts_the_refusals_of_a_server_that_is_starting_again(world):
    world.deploy()
    run = world.run(scale_down())
    world.until_effects()
    world.fail("patch", "deployments", error=0, times=8)
    world.fail("patch", "deployments", error=403, times=40)

    run.ends("passed")
    assert (world.replicas(), world.traces()) == (3, [])


@pytest.mark.parametrize(("refusals", "verdict"), [(4, "passed"), (10_000, "failed")])
def test_a_brief_refusal_does_not_end_the_wait_for_a_recovery(world, refusals, verdict):
    world.deploy()
    world.fail("watch", "*", error=403, times=10_000)
    run = world.run(killing(recoveryTimeout="10m"))
    world.until_effects()
    began = world.clock.now()
    world.fail("list", "pods", error=403, times=refusals)

    run.ends(verdict)
    assert world.clock.now() - began < 60
