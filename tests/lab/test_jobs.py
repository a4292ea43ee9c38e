"""Faults on the pods of a Job, with the real Job controller."""

from tests.lab.space import pod_spec

BATCH = {"labels": {"app": "batch"}}


def start_job(space):
    """Its pod works until it is told how to exit."""
    spec = pod_spec() | {"restartPolicy": "Never"}
    spec["containers"][0]["command"] = ["sh", "-c", "until [ -s /tmp/code ]; do sleep 1; done; exit $(cat /tmp/code)"]
    job = {"backoffLimit": 0, "ttlSecondsAfterFinished": 0, "template": {"metadata": BATCH, "spec": spec}}
    space.apply("batch/v1", "CronJob", "nightly", spec={"schedule": "@yearly", "jobTemplate": {"spec": job}})
    space.kubectl("create", "job", "batch", "--from=cronjob/nightly")
    [pod] = space.ready(1)
    return pod


def test_a_pod_that_finishes_during_a_fault_passes(space, repository):
    pod = start_job(space)
    run = space.inject(
        "NetworkDelay", matchers=BATCH, latency="50ms", duration="10m", flags=["--repository", repository]
    )
    run.until_it_says(f"network-delay Pod {pod}")

    space.kubectl("exec", pod, "-c", "web", "--", "sh", "-c", "echo 0 >/tmp/code")

    assert (run.ends(0).report["verdict"], space.traces()) == ("passed", []), run.output
    assert "finished its work" in run.report["message"]


def test_a_job_that_fails_for_good_fails(space):
    start_job(space)
    run = space.inject("Killing", matchers=BATCH).ends(1)
    assert "Job batch has failed for good: BackoffLimitExceeded" in run.report["message"]
