"""An `exec` probe leaves no process in the app's container."""

import signal

import pytest

from tests.command import eventually
from tests.lab.space import is_ready, pod_spec

HANGS = ["/bin/sh", "-c", "/bin/sleep 987 & /bin/sleep 987; exit 0"]


@pytest.fixture(params=["/bin", "/nowhere"], ids=["with a shell", "with none"])
def app(request, space):
    """With nothing on its PATH, it has no `sh` and no `timeout` to be found."""
    spec = pod_spec()
    spec["containers"][0] |= {"command": ["/bin/sleep", "3600"], "env": [{"name": "PATH", "value": request.param}]}
    space.apply("v1", "Pod", "app", spec=spec)
    eventually(lambda: is_ready(space.get("pod", "app")))
    return lambda: space.kubectl("exec", "app", "--", "/bin/ps", "-o", "args").count("sleep 987")


def probing(space, command, timeout):
    probe = {"name": "check", "type": "exec", "exec": {"podName": "app", "command": command}, "timeout": timeout}
    return space.run(space.document("DevDemo") | {"steadyState": {"after": [probe], "recoveryTimeout": "3s"}})


def test_a_command_is_ended_with_its_children(space, app):
    assert (
        "exited with 3: broken"
        in probing(space, ["/bin/sh", "-c", "read x; echo broken >&2; exit 3"], "20s").ends(1).output
    )

    assert "timed out" in probing(space, HANGS, "2s").ends(1).scenario["message"]
    assert app() == 0

    run = probing(space, HANGS, "1h")
    eventually(lambda: app() >= 2)
    run.signal(signal.SIGTERM).ends(1)
    assert app() == 0


@pytest.mark.parametrize("app", ["/bin"], indirect=True)
def test_a_shell_ends_it_even_if_the_run_is_killed(space, app):
    run = probing(space, HANGS, "1h")
    eventually(lambda: app() >= 2)
    run.signal(signal.SIGKILL)
    eventually(lambda: app() == 0, timeout=30)


def test_the_end_of_both_outputs_is_reported_without_the_runs_secrets(space, app):
    script = "/bin/seq 300000; echo out; echo hunter2; echo err >&2; exit 3"
    check = {"name": "check", "type": "exec", "exec": {"podName": "app", "command": ["/bin/sh", "-c", script]}}
    knows_it = {"name": "page", "type": "http", "http": {"url": "http://127.0.0.1:1/", "headers": {"Key": "hunter2"}}}
    steady = {"before": [check | {"timeout": "30s"}], "after": [knows_it]}

    run = space.run(space.document("DevDemo") | {"steadyState": steady}).ends(1)

    assert run.scenario["message"].endswith("299999 300000 out *** err")
    assert len(run.scenario["message"]) < 600
    assert "hunter2" not in run.output
