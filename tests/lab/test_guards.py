import json
import os
import signal
import threading
from pathlib import Path

import pytest
import yaml

from tests.lab.proxy import through
from tests.lab.space import WEB, delay, experiment, rule, shell
from tests.lab.test_images import docker_run

ZOOKOO_ROLE = [
    rule("pods", "list"),
    rule("pods/eviction", "create"),
    rule("deployments", "get", "patch", group="apps"),
]


def policy(enforcement="Enforce", **spec):
    return {"kind": "BlastRadiusPolicy", "metadata": {"name": "limits"}, "spec": {"enforcement": enforcement, **spec}}


def test_four_killers_take_exactly_one(space, proxy):
    space.deploy()
    space.kubectl("patch", "deployment", "web", "-p", '{"spec":{"paused":true}}')
    [replica_set] = space.get("replicasets")["items"]
    slow = {"name": "web", "readinessProbe": {"tcpSocket": {"port": 8080}, "initialDelaySeconds": 3600}}
    patch = {"spec": {"template": {"spec": {"containers": [slow]}}}}
    space.kubectl("patch", "replicaset", replica_set["metadata"]["name"], "-p", json.dumps(patch))
    together = threading.Barrier(4, timeout=60)

    def start_together_and_evict_late(request):
        if request.path.endswith(f"/namespaces/{space.name}"):
            together.wait()
        if request.path.endswith("/eviction"):
            proxy.closing.wait(1)

    proxy.interfere = start_together_and_evict_late
    scenario = {"matchers": WEB, "minAvailable": 2, "recoveryTimeout": 0, "flags": through(space, proxy)}
    runs = [space.inject("Killing", **scenario) for _ in range(4)]

    assert sorted(run.ends(0).report["verdict"] for run in runs) == ["passed", "skipped", "skipped", "skipped"]
    assert (len(space.writes("pods")), len(space.pods()), space.traces()) == (1, 2, [])


def test_all_missing_permissions_are_listed_before_any_fault(space):
    space.deploy(replicas=1)
    flags = ["--kubeconfig", space.account("zookoo", ZOOKOO_ROLE)]
    kill, wipe = experiment("kill", "Killing", matchers=WEB), experiment("wipe", "GorillaKill", ["kill"], matchers=WEB)

    run = space.run(space.workflow(kill, wipe), flags=flags).ends(1)
    plan = space.command("plan", space.file(space.workflow(kill, wipe)), *flags).ends(1)

    for missing in ("delete pods in", "create leases in", "get configmaps krkn-plugins-stop in"):
        assert missing in run.report["workflow"]["message"]
        assert f"Missing permission: {missing}" in plan.output
    assert space.writes() == []


def test_uncoordinated_runs_under_the_role_of_chaos_zookoo(space):
    space.deploy(replicas=1)
    flags = ["--kubeconfig", space.account("zookoo", ZOOKOO_ROLE), "--uncoordinated"]

    space.inject("Killing", matchers={"labels": "app=web"}, flags=flags).ends(0)
    space.inject("Rollout", matchers=WEB, flags=flags).ends(0)

    assert [write[1] for write in space.writes()] == ["pods/eviction", "deployments"]
    assert (
        "uncoordinated"
        in space.inject("ScaleDown", matchers=WEB, replicas=0, duration="1s", flags=flags).ends(2).output
    )


def test_plan_shows_what_the_run_then_does(space):
    space.deploy(replicas=4)
    workflow = space.workflow(experiment("kill", "Killing", matchers=WEB, count=3, minAvailable=2))

    plan = json.loads(space.command("plan", space.file(workflow), "--seed", 5, "-o", "json").ends(0).output)

    [step] = plan["steps"]
    assert space.writes() == []
    assert (len(step["matches"]), [each["irreversible"] for each in step["victims"]]) == (4, [True, True])
    assert "minAvailable" in step["guards"][0]
    assert sorted(space.run(workflow, flags=["--seed", 5]).ends(0).victims) == sorted(
        v["name"] for v in step["victims"]
    )


def test_a_policy_judges_the_real_targets(space):
    space.deploy(labels={"tier": "payments"})
    space.kubectl("label", "deployment", "web", "owner=bank")
    wipe = space.document("GorillaKill", matchers=WEB)
    outage = space.document("ScaleDown", matchers=WEB, replicas=1, duration="1h")
    breaches = [
        (wipe, {"protectedResources": {"labels": {"tier": "payments"}}}, "protected by its label"),
        (wipe, {"protectedResources": {"names": [{"kind": "deployment", "name": "web"}]}}, "protected by name"),
        (wipe, {"protectedResources": {"labels": {"owner": "bank"}}}, "Deployment web is protected"),
        (wipe, {"targetLimits": {"maxTargets": 2}}, "3 targets"),
        (outage, {"targetLimits": {"maxPercentage": 50}}, "2 of 3"),
        (outage, {"protectedResources": {"labels": {"tier": "payments"}}}, "protected by its label"),
        (outage, {"actionLimits": {"maxDuration": "5m"}}, "1h is longer"),
    ]

    for document, spec, reason in breaches:
        assert reason in space.run(document, policy(**spec)).ends(1).scenario["message"]

    assert space.writes("pods") + space.writes("deployments") == []
    audited = space.run(wipe, policy("Audit", targetLimits={"maxTargets": 2})).ends(0)
    assert "audit: policy limits" in audited.output
    assert len(audited.victims) == 3


def test_a_policy_file_reaches_a_step_in_a_container(space, repository):
    space.deploy(replicas=1)
    workflow = space.workflow(experiment("kill", "Killing", matchers=WEB))
    flags = ["--runner", "docker", "--repository", repository]

    assert "maxTargets" in space.run(workflow, policy(targetLimits={"maxTargets": 0}), flags=flags).ends(1).output
    assert space.writes("pods") == []


def test_a_policy_anywhere_in_the_cluster_applies_and_must_be_readable(space, proxy):
    """The CRD gets a group of its own, which the proxy maps, so that it does not reach other tests."""
    group = f"{space.name}.example.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}]
    names = {"kind": "BlastRadiusPolicy", "plural": "blastradiuspolicies"}
    crd = f"blastradiuspolicies.{group}"
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
    space.apply("apiextensions.k8s.io/v1", "CustomResourceDefinition", crd, spec=spec)
    space.deploy(replicas=1)
    space.kubectl("wait", "--for=condition=Established", f"crd/{crd}")
    stored = policy(actionLimits={"allowedActions": ["rollout"]}) | {"apiVersion": f"{group}/v1alpha1"}
    shell("kubectl", "apply", "-n", "default", "-f", "-", stdin=json.dumps(stored))

    def map_the_group(request):
        request.path = request.path.replace("chaos.chaosplane.io", group)
        request.body = request.body.replace(b"chaos.chaosplane.io", group.encode())
        del request.headers["Content-Length"]

    proxy.interfere = map_the_group
    kill = space.document("Killing", matchers=WEB)
    token = yaml.safe_load(space.least_account(space.file(kill)).read_text())["users"][0]["user"]["token"]

    denied = space.run(kill, flags=through(space, proxy)).ends(1)
    blind = space.run(kill, flags=["--kubeconfig", space.kubeconfig(proxy.url, token)]).ends(1)

    space.kubectl("delete", "crd", crd, "--wait=false")
    assert "policy default/limits: pod-kill is not among allowedActions" in denied.output
    assert "missing permissions: list blastradiuspolicies at cluster scope" in blind.output
    assert space.writes("pods") == []


def test_a_pod_and_a_namespace_can_opt_out(space):
    spared, other = space.deploy(replicas=2)
    space.kubectl("annotate", "pod", spared, "krkn-plugins/opt-out=true")

    assert space.inject("Rollout", matchers=WEB).ends(0).report["verdict"] == "skipped"
    assert space.inject("GorillaKill", matchers=WEB).ends(0).victims == [other]
    space.kubectl("annotate", "namespace", space.name, "krkn-plugins/opt-out=yes")
    assert "opts out" in space.inject("GorillaKill", matchers=WEB).ends(1).scenario["message"]
    assert len(space.writes("pods") + space.writes("deployments")) == 1


def test_a_system_namespace_needs_its_flag(space):
    look = ("inject", "dev-demo", "-n", "kube-public")

    assert "--allow-system-namespaces" in space.command(*look).ends(2).output
    space.command(*look, "--allow-system-namespaces").ends(0)


def test_stop_ends_every_run_and_blocks_new_ones(space):
    space.deploy(replicas=2)
    runs = [
        space.inject("ScaleDown", matchers=WEB, replicas=1, duration="1h").until_it_says("scale Deployment"),
        space.inject("Killing", matchers=WEB, interval="2h", wait="1h").until_it_says("starts"),
        space.run(space.workflow(delay("pause", "1h"))).until_it_says("pause is Running"),
    ]

    space.steer("stop", "--reason", "incident: checkout").ends(0)

    of_the_stop = ["krkn-plugins-stop", "krkn-plugins/record", "krkn-plugins/reason", "krkn-plugins/stopped-by"]
    assert (space.replicas(), space.traces()) == (2, of_the_stop)
    for run in (*runs, space.inject("Killing", matchers=WEB)):
        assert run.ends(1).report["verdict"] == "aborted"
        assert "incident: checkout" in run.output
    assert "incident: checkout" in space.steer("status").ends(0).output
    assert space.writes("pods") == []
    space.steer("stop", "--clear").ends(0)
    space.inject("Killing", matchers=WEB).ends(0)


def test_a_run_that_can_no_longer_read_the_stop_signal_ends(space, proxy):
    space.deploy(replicas=2)
    run = space.inject("ScaleDown", matchers=WEB, replicas=1, duration="1h", flags=through(space, proxy))
    run.until_it_says("scale Deployment")

    proxy.interfere = lambda request: request.path.endswith("-stop") and request.answer(403, {"message": "no"})

    assert "a guard that failed" in run.ends(1).scenario["message"]
    assert space.replicas() == 2


def test_a_run_key_injects_once(space):
    space.deploy(replicas=2)
    flags = ["--run-key", "release 1.2"]

    together = [space.inject("Killing", matchers=WEB, flags=flags) for _ in range(2)]

    assert [run.ends(0).report["verdict"] for run in together] == ["passed", "passed"]
    assert "other documents" in space.inject("GorillaKill", matchers=WEB, flags=flags).ends(1).output
    assert len(space.writes("pods")) == 1


def test_a_start_that_died_is_not_repeated(space):
    space.deploy(replicas=2)
    outage = {"matchers": WEB, "replicas": 1, "duration": "1h", "flags": ["--run-key", "k"]}
    space.inject("ScaleDown", **outage).until_it_says("scale Deployment").signal(signal.SIGKILL).popen.wait()
    space.age_leases()

    assert "died before it had a verdict" in space.inject("ScaleDown", **outage).ends(1).output
    assert space.replicas() == 2


def test_the_operators_retries_repeat_a_failure_but_not_its_damage(space):
    space.deploy(replicas=4)
    kill = space.document("Killing", matchers=WEB, recoveryTimeout="0")
    failing = space.document("Killing", matchers=WEB, recoveryTimeout="1ms")

    def job(document, *flags):
        return space.run(document, flags=flags, env={"HOSTNAME": f"krkn-job-{len(space.processes)}"})

    assert all(job(kill).ends(0).victims for _ in range(2))
    space.forbid_new_pods()
    assert job(failing).ends(1).victims
    retry = job(failing).ends(1)
    assert (retry.victims, retry.report["verdict"]) == ([], "failed")
    assert "set RUN_KEY" in retry.output

    [stored] = space.get("configmaps", "--selector", "krkn-plugins/record=key")["items"]
    claim = json.loads(stored["data"]["record.json"])
    aged = {"data": {"record.json": json.dumps(claim | {"at": claim["at"] - 301})}}
    space.kubectl("patch", "configmap", stored["metadata"]["name"], "-p", json.dumps(aged))
    assert job(failing).ends(1).victims
    assert job(failing, "--run-key", "again").ends(1).victims


@pytest.mark.parametrize("echoed", [False, True])
def test_the_token_is_in_no_output(space, proxy, repository, echoed):
    space.deploy(replicas=2)
    token = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())["users"][0]["user"]["token"]
    stored = []

    def echo(request):
        stored.append(request.body.decode())
        refusal = {"message": f"bad {request.headers['Authorization']}"}
        return echoed and "deployments" in request.path and request.answer(400, refusal)

    proxy.interfere = echo
    outage = {"matchers": WEB, "replicas": 1, "duration": "1ms"}
    run = space.inject("ScaleDown", **outage, flags=[*through(space, proxy), "--debug"]).ends(int(echoed))
    variables = {"NAMESPACE": space.name, "DEPLOYMENT_NAME": "web", "REPLICAS": 1, "DURATION": "1ms", "KRKN_DEBUG": 1}
    image = docker_run(space, f"{repository}:scale-down", kubeconfig=space.kubeconfig(proxy.url), **variables)

    assert ("bad Bearer ***" in run.output) == echoed
    assert token not in " ".join([run.output, json.dumps(run.report), image.ends(int(echoed)).output, *stored])


def test_a_token_that_no_header_can_carry_is_not_quoted(space):
    run = space.inject("DevDemo", flags=["--kubeconfig", space.kubeconfig(token="planted\nsecret")]).ends(1)

    assert "planted" not in run.output
