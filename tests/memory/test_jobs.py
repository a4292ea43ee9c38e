"""Faults on the pods of a Job, whose controller these tests play by hand."""

import pytest

from krkn_plugins.testing.memory.api import Trouble
from tests.memory.documents import killing, network_loss, scenario

BATCH = {"labels": {"app": "batch"}}


class Job:
    def __init__(self, world):
        self.world, self.store, self._pods = world, world.store, 0
        self.store.create("jobs", "shop", {"metadata": {"name": "batch"}, "spec": {}})
        self.pod = self.start_pod()

    def start_pod(self):
        self._pods += 1
        owners = [{"kind": "Job", "name": "batch", "controller": True}]
        metadata = {"name": f"batch-{self._pods}", "ownerReferences": owners, **BATCH}
        spec = {"containers": [{"name": "app"}], "restartPolicy": "OnFailure"}
        self.store.create("pods", "shop", {"metadata": metadata, "spec": spec})
        self.world.until(lambda: metadata["name"] in self.world.cluster.ready_pods("shop", "batch"))
        return metadata["name"]

    def end_pod(self, name, code, phase_after=0):
        ended = {"name": "app", "restartCount": 0, "state": {"terminated": {"exitCode": code}}}
        self.store.patch("pods", "shop", name, {"status": {"conditions": [], "containerStatuses": [ended]}})
        self.world.sleep(phase_after)
        self.store.patch("pods", "shop", name, {"status": {"phase": "Failed" if code else "Succeeded"}})

    def end(self, condition, reason=""):
        conditions = [{"type": condition, "status": "True", "reason": reason}]
        self.store.patch("jobs", "shop", "batch", {"status": {"conditions": conditions}})


@pytest.fixture
def job(world):
    return Job(world)


@pytest.fixture(params=[True, False], ids=["reads jobs", "reads only pods"])
def reads_jobs(request, world):
    def is_refused(call):
        """Before the fault, a run must read the Job for its opt-out."""
        return call.resource.plural == "jobs" and (call.verb == "watch" or world.cluster.effects)

    if not request.param:
        world.cluster.troubles.append(Trouble(is_refused, error=403, times=10_000))
    return request.param


def started(world, document):
    run = world.run(document)
    world.until_effects()
    world.sleep(1)
    return run


@pytest.mark.parametrize("phase_after", [0, 2])
@pytest.mark.parametrize("after", [1, 40])
@pytest.mark.parametrize(
    "document", [network_loss("60s", matchers=BATCH), scenario("CpuStress", matchers=BATCH, duration="60s")]
)
def test_a_pod_that_exits_with_0_during_the_fault_passes(world, job, reads_jobs, document, after, phase_after):
    run = started(world, document)
    world.sleep(after)
    job.end_pod(job.pod, 0, phase_after)

    run.ends("passed", "Pod batch-1 finished its work during the fault")
    assert world.traces() == []


def test_so_does_one_whose_job_is_cleared_away_at_once(world, job):
    run = started(world, network_loss("60s", matchers=BATCH))
    job.end_pod(job.pod, 0)
    world.store.delete("jobs", "shop", "batch")
    world.store.delete("pods", "shop", job.pod)
    run.ends("passed", "finished its work")


def test_a_pod_of_a_deployment_that_exits_with_0_has_not_finished(world):
    [pod] = world.deploy(replicas=1)
    run = started(world, network_loss("60s"))
    world.store.patch("pods", "shop", pod, {"status": {"phase": "Succeeded"}})
    run.ends("inconclusive", "went away")


@pytest.mark.parametrize("after", [1, 12])
def test_a_job_that_fails_for_good_during_the_fault_or_right_after_it_fails(world, job, reads_jobs, after):
    run = started(world, network_loss("10s", matchers=BATCH))
    world.sleep(after)
    job.end_pod(job.pod, 1)
    job.end("Failed", "BackoffLimitExceeded")
    failed_at = world.clock.now()

    run.ends("failed", "Job batch has failed for good: BackoffLimitExceeded" if reads_jobs else "did not recover")
    assert (run.ended_at - failed_at < 10) == reads_jobs


REMOVALS = pytest.mark.parametrize("document", [killing(matchers=BATCH), scenario("NodeDrain")])


@REMOVALS
def test_a_new_pod_that_was_ready_does_not_hide_that_the_job_then_failed(world, job, reads_jobs, document):
    run = started(world, document)
    new = job.start_pod()
    world.sleep(3)
    job.end_pod(new, 1)
    job.end("Failed", "BackoffLimitExceeded")
    run.ends("failed", "did not recover")


@REMOVALS
@pytest.mark.parametrize("finishes", [True, False])
def test_a_job_may_need_several_tries(world, job, reads_jobs, document, finishes):
    run = started(world, document)
    job.end_pod(job.start_pod(), 1)
    world.sleep(20)
    assert not run.is_over
    last = job.start_pod()
    if finishes:
        job.end_pod(last, 0)
    assert run.ends("passed").ended_at - world.cluster.effects[0].at < 40


def test_a_job_that_completes_without_a_new_pod_is_back(world, job):
    run = started(world, killing(matchers=BATCH))
    job.end("Complete")
    run.ends("passed")


def test_a_job_that_someone_deletes_shows_nothing(world, job):
    run = started(world, killing(matchers=BATCH))
    world.store.delete("jobs", "shop", "batch")
    run.ends("inconclusive", "someone deleted Job batch")
