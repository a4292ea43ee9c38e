"""What an audit reaches and whom it audits, and the pod and the injectors that its trials share."""

import json
import signal
from dataclasses import replace

from tests.command import eventually
from tests.lab.servers import text_at
from tests.lab.space import shell
from tests.lab.twins import Twin, audit, await_service, probe, proved

GENTLY = ("--rate", 40)
CALLS = {"WORK": "call", "TIMEOUT": "600"}


def facts_of(run):
    return {(each["from"], each["to"]): (each["exercised"], each["need"]) for each in run.report["dependencies"]}


def senders_of(space):
    return [name for verb, resource, name in space.writes("pods") if (verb, resource) == ("create", "pods")]


def deploy_caller(space, repository, caller, backends_space=None):
    for name, twin, home in (("backend", Twin(), backends_space or space), ("web", caller, space)):
        replace(twin, spec={"replicas": 1}, budget=None).deploy(home, f"{repository}:audit", name)
        await_service(home, name)


def test_a_static_page_before_a_login_ends_inconclusive_and_says_why(space, repository):
    image, login, page = f"{repository}:audit", {"NEEDS_LOGIN": "yes"}, space.folder / "page.html"
    Twin(login).deploy(space, image, "backend")
    Twin(login | {"WORK": "call", "DEEP": "/ready"}, {"livenessProbe": probe("/ready", failureThreshold=50)}).deploy(
        space, image, "api"
    )
    Twin().deploy(space, image, "edge")
    space.ready(6)
    await_service(space, "edge")

    run = audit(space, repository, *GENTLY, "--rules", "no-reconnect", "--html", page).ends(1, timeout=300)

    opening = "The audit sent GET http://edge:80/, 40 a second. That reached edge, but not api, backend"
    assert (run.report["verdict"], f"\n{opening}" in run.output, opening in page.read_text()) == (
        "inconclusive",
        True,
        True,
    )
    assert "http://api:80/ answered 401" in run.report["message"]
    assert facts_of(run) == {("api", "backend"): (False, "unknown")}
    assert [each["status"] for each in run.report["findings"]] == ["not-tried"]


def test_with_the_least_rights_its_trials_share_one_pod_and_one_injector(space, other_space, repository):
    """The dependency is in another namespace, and no spec names it, so its name is looked up."""
    host = f"backend.{other_space.name}.svc.cluster.local"
    searches = {"dnsConfig": {"searches": [host.removeprefix("backend.")]}}
    deploy_caller(space, repository, Twin({"WORK": "call", "FALLS_BACK": "yes"}, pod=searches), other_space)
    least = space.least_account(space.file(space.document("Audit", prove=True, allowOutage=True)))
    flags = ("--rules", "no-reconnect,no-timeout,retry-storm", "--allow-outage", "--kubeconfig", least)

    run = audit(space, repository, *GENTLY, *flags).ends(0, timeout=300)

    assert [each["status"] for each in run.report["findings"]] == ["not-reproduced"] * 3
    assert facts_of(run) == {("web", host): (True, "soft")}
    [pod] = space.pods("app=web")
    assert (len(space.get("pod", pod)["spec"]["ephemeralContainers"]), len(senders_of(space))) == (1, 1)
    assert (run.report["warnings"], space.traces()) == ([], [])


def test_without_the_right_to_attach_it_proves_the_same(space, repository):
    deploy_caller(space, repository, Twin(CALLS))
    least = space.least_account(space.file(space.document("Audit", prove=True, allowOutage=True)))
    for role in space.get("roles")["items"]:
        for rule in role["rules"]:
            rule["resources"] = [each.replace("pods/attach", "pods/none") for each in rule["resources"]]
        space.kubectl("replace", "-f", "-", stdin=json.dumps(role))
    flags = ("--rules", "hard-dependency", "--optional", "backend", "--allow-outage", "--kubeconfig", least)

    run = audit(space, repository, *GENTLY, *flags, "--workloads", "web").ends(1, timeout=300)

    assert (proved(run), "which is slower" in run.output) == ({("hard-dependency", "web")}, True), run.output
    assert space.traces() == []


def test_the_fault_of_a_killed_audit_ends_at_once(space, repository):
    """Its probe makes the trial last for a minute."""
    liveness = probe("/healthz", failureThreshold=25, timeoutSeconds=1, periodSeconds=2)
    deploy_caller(space, repository, Twin(CALLS, {"livenessProbe": liveness}))
    url = f"http://{space.get('service', 'web')['spec']['clusterIP']}/"
    flags = ("--rules", "liveness-needs-dependency", "--allow-outage", "--workloads", "web")
    run = audit(space, repository, *GENTLY, *flags).until_it_says("network-partition Pod")
    assert text_at(url, timeout=1) is None

    run.signal(signal.SIGKILL).popen.wait()

    eventually(lambda: text_at(url, timeout=1) is not None, 25)
    eventually(lambda: space.pods().keys() == space.pods("app").keys(), 25)
    space.age_leases()
    space.steer("recover").ends(0)
    assert space.traces() == []


def create_owner(space, api_version, kind, name, spec):
    """Its reference. The lab runs no operator, so its CRD takes any fields."""
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    crd = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions}
    space.apply("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", spec=crd)
    eventually(lambda: f"{plural}.{group}" in shell("kubectl", "api-resources", "-o", "name"))
    space.apply(api_version, kind, name, spec=spec)
    uid = space.get(f"{plural}.{group}", name)["metadata"]["uid"]
    return {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}


def create_owned(space, owner, api_version, kind, name, labels, spec):
    metadata = {"name": name, "labels": labels, "ownerReferences": [owner]}
    space.apply(api_version, kind, name, metadata=metadata, spec=spec)


def test_a_rollout_is_evicted_and_an_operators_guarded_pod_is_killed_at_the_same_time(space, repository):
    pod = Twin({"STARTS_IN": "2"}, {"lifecycle": None}).pod_spec(f"{repository}:audit", {})
    own, hashed = {"app": "web"}, {"app": "web", "rollouts-pod-template-hash": "6b9f"}

    def workload(labels):
        template = {"metadata": {"labels": labels}, "spec": pod}
        return {"replicas": 1, "selector": {"matchLabels": labels}, "template": template}

    rollout = create_owner(
        space, "argoproj.io/v1alpha1", "Rollout", "web", workload(own) | {"strategy": {"canary": {}}}
    )
    create_owned(space, rollout, "apps/v1", "ReplicaSet", "web-6b9f", hashed, workload(hashed))
    primary = {"cnpg.io/cluster": "db", "cnpg.io/instanceRole": "primary"}
    cluster = create_owner(space, "postgresql.cnpg.io/v1", "Cluster", "db", {"instances": 1})
    create_owned(space, cluster, "v1", "Pod", "db-1", primary | {"cnpg.io/instanceName": "db-1"}, pod)
    budget = {"selector": {"matchLabels": primary}, "minAvailable": 1}
    create_owned(space, cluster, "policy/v1", "PodDisruptionBudget", "db-primary", {}, budget)
    for name, selector in (("web", own), ("db-rw", primary)):
        space.apply("v1", "Service", name, spec={"selector": selector, "ports": [{"port": 80, "targetPort": 8080}]})
    before = space.ready(2)
    for name in ("web", "db-rw"):
        eventually(lambda name=name: text_at(f"http://{space.get('service', name)['spec']['clusterIP']}/") is not None)

    run = audit(space, repository, *GENTLY, "--rules", "one-replica", "--allow-outage", "--allow-data-loss").ends(
        1, 300
    )

    assert proved(run) == {("one-replica", "web"), ("one-replica", "db")}, run.output
    assert not any("kubectl" in each["fix"] for each in run.report["findings"])
    assert space.ready(2).items() & before.items() == {("db-1", before["db-1"])}
    assert space.get("pod", "db-1")["status"]["containerStatuses"][0]["restartCount"] == 1
    first, second = (each for each in run.report["scenarios"] if each["kind"] in ("Killing", "ContainerKill"))
    assert max(first["startTime"], second["startTime"]) < min(first["endTime"], second["endTime"])
