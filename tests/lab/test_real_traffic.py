"""Journeys, values from Secrets, gRPC and commands, in real pods."""

import json
import signal

import pytest
import yaml

import krkn_plugins
from tests.command import ROOT, eventually
from tests.lab.copies import copy
from tests.lab.space import REGISTRY, WEB, WEB_IMAGE, shell
from tests.lab.test_from_cluster import agents
from tests.lab.twins import audit
from tests.unit.test_commands import is_running, stubborn_child

CANARY = "canary $(x) 'y\"*"
PASSWORD = {"secret": "app", "key": "PASSWORD"}
# Its errors quote the password and the token. It is broken while `web` is.
ECHO = """
import http.server, json, os, signal, socket
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, body = 200, {"token": "2yranac"[::-1]}
        if given["word"] != os.environ["PASSWORD"]: status = 401
        elif self.path == "/work":
            try: socket.create_connection(("web", 8080), 0.5).close()
            except OSError: status, body = 500, ["broken", given, self.headers["X-Who"]]
        self.send_response(status); self.end_headers(); self.wfile.write(json.dumps(body).encode())
    def log_message(self, *_): pass
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
http.server.ThreadingHTTPServer(("", 8080), Handler).serve_forever()
"""


def serve(space, name, image, program, port_name="http", replicas=1):
    container = {"name": name, "image": image, "command": ["python3", "-uc", program]}
    container |= {"readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1}}
    container |= {"env": [{"name": "PYTHONPATH", "value": "/opt/krkn-plugins"}]}
    container |= {"envFrom": [{"secretRef": {"name": "app", "optional": True}}]}
    spec = space.workload_spec(name, replicas)
    spec["template"]["spec"]["containers"] = [container]
    space.apply("apps/v1", "Deployment", name, spec=spec)
    space.apply("v1", "Service", name, spec={"selector": {"app": name}, "ports": [{"name": port_name, "port": 8080}]})
    return space.ready(replicas, f"app={name}")


@pytest.fixture
def web(space):
    """Its Service's address."""
    space.apply("v1", "Secret", "app", stringData={"PASSWORD": CANARY, "URL": "http://api:8080"})
    space.apply("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 8080}]})
    space.deploy(replicas=1)
    return space.get("service", "web")["spec"]["clusterIP"]


def outage(space, **blocks):
    return space.document("ScaleDown", matchers=WEB, replicas=0, duration="4s") | blocks


def all_that_is_stored(space):
    """With the logs of the run's own pods."""
    pods = [each for each in space.pods() if each.startswith("krkn-")]
    return space.kubectl("get", "pods,configmaps,leases,events", "-o", "json") + "".join(
        space.kubectl("logs", each) for each in pods
    )


def test_a_secret_reaches_the_app_and_nothing_else(space, repository, web, runner):
    serve(space, "api", f"{repository}:killing", ECHO)
    post = {"method": "POST", "body": {"word": "{{word}}"}}
    load = {"url": {"secret": "app", "key": "URL"}, "from": "cluster", "variables": {"word": PASSWORD}, "vus": 3}
    load |= {"login": [post | {"path": "/login", "capture": {"who": "$.token"}}], "headers": {"X-Who": "{{who}}"}}
    document = outage(space, load=load | {"steps": [post | {"path": "/work"}], "maxErrorRate": 0})
    files = [space.folder / each for each in ("junit.xml", "page.html")]
    flags = [*runner, "--repository", repository, "--junit", files[0], "--html", files[1]]

    run = space.run(document, flags=flags).until_it_says("scale Deployment")
    stored = eventually(lambda: "it answered 500" in (found := all_that_is_stored(space)) and found)

    assert 'it answered 500: ["broken", {"word": "***"}, "***"]' in run.ends(1).report["message"]
    assert "secretKeyRef" in stored
    assert "canary" not in "".join([stored, run.output, json.dumps(run.report), *(each.read_text() for each in files)])
    assert {
        verb for each in space.requests() if each["objectRef"]["resource"] == "secrets" for verb in [each["verb"]]
    } <= {
        "create",
        "delete",
    }


def test_a_signal_does_not_wait_for_journeys_that_wait(space, repository, web):
    load = {"url": "http://web:8080", "from": "cluster", "steps": [{"path": "/", "within": "5m"}], "rate": 2}
    document = space.document("ScaleDown", matchers=WEB, replicas=0, duration="1h") | {"load": load}
    run = space.run(document, flags=["--repository", repository]).until_it_says("scale Deployment")
    eventually(lambda: not space.get("pods")["items"][1:])
    space.forbid_new_pods()

    run.signal(signal.SIGTERM).ends(1)

    assert (run.report["verdict"], space.replicas(), agents(space)) == ("aborted", 1, [])


def test_a_secret_that_is_missing_is_named_and_no_fault_is_made(space, repository, web):
    load = {"url": "http://web:8080/", "from": "cluster", "headers": {"A": {"secret": "app", "key": "NONE"}}}

    run = space.run(outage(space, load=load), flags=["--repository", repository]).ends(1)

    assert ("couldn't find key NONE in Secret" in run.report["message"], run.victims, agents(space)) == (True, [], [])


def test_grpc_is_sent_from_the_further_image_and_an_audit_finds_it(space, repository):
    program = (ROOT / "tests/grpc_server.py").read_text()
    [pod] = serve(space, "cart", f"{repository}:clients", program, port_name="api")
    load = {"url": "grpc://cart:8080/shop.Cart/Add", "from": "cluster", "rate": 20, "maxErrorRate": 0}
    document = space.document("Killing", matchers={"deploymentName": "cart"}) | {"load": load}
    without = f"{REGISTRY}/{space.name}"
    for tag in ("killing", "audit"):
        copy(f"tested:{tag}", f"{space.name}:{tag}")

    assert (
        f"images build clients --repository {without}"
        in space.run(document, flags=["--repository", without]).ends(1).output
    )
    found = audit(space, repository, "--rules", "no-budget", "--rate", 20).ends(0).report
    assert found["coverage"][0]["entryPoints"] == ["grpc://cart:8080/shop.Cart/Get"]
    assert set(space.kubectl("logs", pod).split()) == {"Get"}
    run = space.run(document, flags=["--repository", repository]).ends(1)

    assert "UNAVAILABLE" in run.output
    assert run.scenario["load"]["before"]["requests"] > run.scenario["load"]["before"]["errors"] == 0
    assert "grpc" not in shell("docker", "run", "--rm", "--entrypoint=ls", f"{repository}:killing", "/opt/krkn-plugins")


def test_a_command_in_a_restricted_pod_fails_with_its_status_and_no_secret(space, web):
    script = f'echo "with [$WORD]"; timeout 2 wget -q -O - http://{web}:8080/ || exit 7'
    document = outage(space, load={"image": WEB_IMAGE, "command": script, "variables": {"WORD": PASSWORD}})
    flags = ["--kubeconfig", space.least_account(space.file(document))]

    run = space.run(document, flags=flags).until_it_says("load starts")
    [pod] = agents(space)
    run.ends(1)

    assert (pod["spec"]["securityContext"]["runAsNonRoot"], pod["spec"]["automountServiceAccountToken"]) == (
        True,
        False,
    )
    assert "@sha256:" in pod["spec"]["containers"][0]["image"]
    assert "it first exited with 7" in run.report["message"]
    assert run.scenario["command"]["output"].startswith("with [***]")
    assert 0 < run.scenario["command"]["failures"] < run.scenario["command"]["runs"]
    assert (agents(space), space.traces()) == ([], [])


def test_a_command_in_a_pod_is_ended_at_its_timeout_and_must_be_signed(space, keys):
    def run(command, *flags):
        load = {"image": WEB_IMAGE, "command": command, "requests": {"timeout": "2s"}}
        return space.run(space.document("DevDemo") | {"load": load}, flags=flags)

    passing, hanging = run(["true"]), run("echo begun; sleep 600")

    assert passing.ends(0).scenario["checks"][0]["message"].startswith("the command true exited with 0 in each of")
    assert "was ended after its requests.timeout of 2s: begun" in hanging.ends(1).report["message"]
    assert "has not signed" in run(["true"], "--verify-key", keys / "own.pub").ends(1).report["message"]
    assert agents(space) == []


def test_a_check_sees_the_fault_from_the_command_line_and_from_python(space, web):
    check = f"timeout 1 bash -c ': </dev/tcp/{web}/8080'"
    flags = ("-n", space.name, "--deployment-name", "web", "--replicas", 0, "--duration", "3s", "--check", check)

    assert "the command timeout failed in" in space.command("inject", "scale-down", *flags).ends(1).output
    space.ready(1)
    path = space.folder / "demo.yaml"
    path.write_text(yaml.safe_dump(space.document("DevDemo")))
    assert [krkn_plugins.run(path, check=each).passed for each in (["true"], "exit 3")] == [True, False]


def test_a_signal_ends_a_check_with_its_group_and_lifts_the_fault(space, web):
    start, pid = stubborn_child(space.folder)
    replicas = f"$(kubectl -n {space.name} get deployment web -o jsonpath={{.spec.replicas}})"
    check = f"[ {replicas} = 1 ] || {{ {start} sleep 600; }}"
    run = space.run(space.document("ScaleDown", matchers=WEB, replicas=0, duration="10m"), flags=["--check", check])
    assert is_running(pid())

    run.signal(signal.SIGTERM).ends(1)

    assert (run.report["verdict"], space.replicas()) == ("aborted", 1)
    eventually(lambda: not is_running(pid()), 10)
