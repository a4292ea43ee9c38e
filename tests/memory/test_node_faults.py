import json
import math
from functools import partial
from itertools import count

import pytest

from krkn_plugins.launch.preview import preview
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import RunOptions
from krkn_plugins.testing.memory.api import How
from krkn_plugins.testing.memory.sender import Answer
from tests.memory.documents import chain, policy, scenario, taint
from tests.memory.world import IN_PODS, bundle_of

OPT_OUT = {"metadata": {"annotations": {"krkn-plugins/opt-out": "true"}}}
HOLDS = [
    {"name": "up", "type": "k8s", "k8s": {"resource": "pods", "labelSelector": "app=web", "condition": {"minReady": 1}}}
]


def stress(**fields):
    where = {} if "nodeSelector" in fields else {"nodeNames": ["node2"]}
    return scenario("NodeStress", **where | {"cpu": "50%", "duration": "10s"} | fields)


def outage(**fields):
    return scenario("NodeOutage", **{"nodeNames": ["node2"], "duration": "2m"} | fields)


def run(world, *documents, **options):
    return world.run(*documents, allow_node_faults=True, **options)


def carriers(world):
    return world.store.list("pods", labelSelector="krkn-plugins/step=node-fault")


def set_ready(world, status, node="node2"):
    world.store.patch("nodes", None, node, {"status": {"conditions": [{"type": "Ready", "status": status}]}})


def evict(world, pod, namespace="shop"):
    condition = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}
    world.store.patch("pods", namespace, pod, {"status": {"conditions": [condition]}})
    world.cluster.remove_pod(namespace, pod)


def assert_nothing_is_left(world):
    annotations = [key for each in world.store.list("nodes") for key in each["metadata"].get("annotations", ())]
    assert world.leftovers() + carriers(world) + annotations == []


def test_stress_is_sized_by_its_node_and_leaves_nothing(world):
    world.deploy(replicas=2)
    world.store.patch(
        "pods",
        "shop",
        world.on_node("shop", "node2")[0],
        {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "1500m"}}}]}},
    )
    started = run(world, stress(memory="25%"))
    world.until_effects()

    [pod] = carriers(world)
    settings = json.loads(pod["spec"]["ephemeralContainers"][0]["args"][1])["settings"]
    assert settings == {"cores": 2, "memory": 2**31, "io": None}
    assert pod["spec"]["nodeName"] == "node2"
    assert pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "1250m"
    assert not (pod["spec"]["hostNetwork"] or pod["spec"]["hostPID"])
    started.ends("passed", "Node node2 stayed Ready, and lost no pod")
    assert started.targets[0]["effect"]["count"] == 100
    assert_nothing_is_left(world)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"cpu": 80}, "cpu is 80 cores, and Node node2 has 4; a share is written as 80%"),
        ({"memory": "9G"}, "memory is 9G, and Node node2 has 8192M for pods"),
    ],
)
def test_more_than_a_node_has_is_refused(world, fields, said):
    assert run(world, stress(**fields)).ends("failed", said).effects == []


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"cpu": None}, "at least one of cpu, memory and io"),
        ({"cpu": "0"}, "number of cores"),
        ({"cpu": "150%"}, "from 1% to 100%"),
        ({"memory": 80}, "less than 1M"),
        ({"untilWorkflowEnds": True}, "ends after its duration"),
    ],
)
def test_bad_input_names_its_cause(fields, said):
    with pytest.raises(InputError, match=said):
        bundle_of(stress(**fields))


@pytest.mark.parametrize("document", [stress(), outage()], ids=lambda each: each["kind"])
def test_it_needs_the_flag(world, document):
    assert "--allow-node-faults" in str(world.run(document).wait().error)


@pytest.mark.parametrize(
    ("node", "patch", "said"),
    [
        ("node2", {"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}, "control plane"),
        ("node2", {"spec": {"taints": [{"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}]}}, "control"),
        ("node2", {"status": {"conditions": []}}, "it is not Ready"),
        ("node2", {"status": {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}]}}, "this run is on it"),
        ("node1", {"spec": {"unschedulable": True}}, "no schedulable node would remain"),
        ("node1", {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}, "no schedulable node"),
        ("node1", {"status": {"conditions": []}}, "no schedulable node"),
    ],
)
@pytest.mark.parametrize("document", [stress(), outage()], ids=lambda each: each["kind"])
def test_a_node_that_cannot_be_spared_is_refused(world, document, node, patch, said):
    world.store.patch("nodes", None, node, patch)

    assert run(world, document).ends("failed", said).effects == []
    assert not any(each.plural in ("pods", "configmaps") for each in world.store.history)


def test_a_selector_passes_over_the_control_plane_and_cannot_take_every_node(world):
    run(world, stress(nodeSelector="name")).ends("failed", "no schedulable node would remain")
    world.store.patch("nodes", None, "node1", {"metadata": {"labels": {"node-role.kubernetes.io/master": ""}}})

    assert [each["name"] for each in run(world, stress(nodeSelector="name")).ends("passed").targets] == ["node2"]


def test_two_runs_cannot_take_the_last_two_nodes(world):
    world.fail("patch", "nodes", How.LATE, seconds=1, times=2)
    runs = [run(world, stress(nodeNames=[name])) for name in ("node1", "node2")]

    assert sum(len(each.wait().effects) for each in runs) <= 1
    assert any("no schedulable node would remain" in each.report["message"] for each in runs)
    assert_nothing_is_left(world)


def test_the_node_of_a_step_is_refused_and_its_pod_asks_for_another(world):
    world.deploy(namespace="other", replicas=2)
    started = run(world, chain(stress(nodeNames=["node1"])), **IN_PODS).ends("failed")

    assert "a run's Pod krkn-plugins-s0" in started.output
    [step] = {
        json.dumps(each.after["spec"]["affinity"]) for each in world.store.history if "affinity" in str(each.after)
    }
    assert '{"key": "metadata.name", "operator": "NotIn", "values": ["node1"]}' in step


def test_every_pod_of_the_node_is_guarded(world):
    world.deploy(namespace="other", replicas=2)
    [pod] = world.on_node("other", "node2")

    run(world, stress(minAvailable=2)).ends("skipped", "minAvailable keeps 2 Ready in Deployment web")
    run(world, stress(), policy(targetLimits={"maxTargets": 1})).ends("failed", "maxTargets")
    run(world, stress(), policy(protectedResources={"namespaces": ["other"]})).ends("failed", "other")
    world.store.patch("pods", "other", pod, OPT_OUT)
    run(world, outage()).ends("skipped", f"Pod {pod} opts out")
    world.deploy(namespace="kube-system", replicas=2)
    run(world, outage(nodeNames=["node1"])).ends("failed", "--allow-system-namespaces")

    assert world.cluster.effects == []


def test_a_floor_counts_two_nodes_together(world):
    world.cluster.add_node("node3")
    world.deploy()

    started = run(world, stress(nodeNames=["node2", "node3"], minAvailable=2)).ends("passed")

    assert [each["name"] for each in started.targets] == ["node2"]


def test_an_outage_reports_what_was_evicted_and_came_back(world):
    world.deploy(namespace="other", replicas=2, ready_after=5)
    [victim] = world.on_node("other", "node2")
    started = run(world, outage())
    world.until_effects()
    world.sleep(50)
    set_ready(world, "Unknown")
    world.sleep(10)
    evict(world, victim, "other")
    world.sleep(70)
    set_ready(world, "True")

    [target] = started.ends("passed", "turned NotReady after 50s, and lost 1 pod, with 1 replaced").targets
    [eviction] = target["node"]["evicted"]
    assert (eviction["namespace"], eviction["pod"]) == ("other", victim)
    assert eviction["replacement"] in world.cluster.ready_pods("other", "web")
    assert (round(eviction["afterSeconds"]), round(eviction["backAfterSeconds"])) == (60, 65)
    assert round(target["recoveredAfterSeconds"]) == 10
    assert_nothing_is_left(world)


def test_a_kubelet_outage_that_nobody_noticed_proves_nothing(world):
    world.deploy()
    run(world, outage(duration="10s")).ends("inconclusive", "never turned NotReady")
    run(world, outage(duration="10s", scope="all")).ends("passed")


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda world, pod: set_ready(world, "Unknown"), "it is not Ready"),
        (
            lambda world, pod: world.store.patch("pods", "shop", pod, {"status": {"conditions": []}}),
            "of shop is not Ready",
        ),
        (lambda world, pod: world.cluster.kubelet.end_container("shop", pod, 137, "OOMKilled"), "with a restart"),
        (lambda world, pod: (block_nodes(world), evict(world, pod)), "no Ready pod in its"),
        (
            lambda world, pod: world.cluster.remove_pod("shop", carriers(world)[0]["metadata"]["name"]),
            "deleted its pod",
        ),
    ],
)
def test_what_does_not_come_back_fails_the_tick(world, harm, said):
    world.deploy(replicas=2)
    started = run(world, stress())
    world.until_effects()
    world.sleep(1)

    harm(world, world.on_node("shop", "node2")[0])

    started.ends("failed", said)
    assert world.traces() + carriers(world) == []


def test_a_pod_that_fails_for_good_fails_the_tick(world):
    world.put(bare_pod("batch"))
    started = run(world, stress(allowRestarts=True))
    world.until_effects()
    world.sleep(1)

    world.store.patch("pods", "shop", "batch", {"status": {"phase": "Failed", "conditions": []}})

    started.ends("failed", "Pod batch of shop failed, and no controller puts a pod in its place")


def test_so_does_a_job_that_deletes_its_pod_at_its_deadline(world):
    world.put(bare_pod("batch", ownerReferences=[{"kind": "Job", "name": "batch", "controller": True}]))
    started = run(world, stress())
    world.until_effects()
    world.sleep(1)

    world.cluster.remove_pod("shop", "batch")

    started.ends("failed", "Pod batch of shop")


def test_a_newcomer_that_fails_is_a_doubt_and_an_earlier_failure_is_none(world):
    world.put(bare_pod("earlier", "other") | {"status": {"phase": "Failed"}})
    world.put(bare_pod("done") | {"status": {"phase": "Succeeded"}})
    world.deploy(namespace="other", replicas=2)
    assert "no pod of shop" not in run(world, stress()).ends("passed").report["message"]
    started = run(world, stress())
    world.until_effects(2)
    world.sleep(1)

    world.put(bare_pod("newcomer", "other"))
    world.store.patch("pods", "other", "newcomer", {"status": {"phase": "Failed"}})

    started.ends("inconclusive", "Pod newcomer of other failed on Node node2")


def test_a_deleted_pod_whose_replacement_cannot_start_fails_the_tick(world):
    world.deploy(replicas=2)
    started = run(world, stress())
    world.until_effects()
    block_nodes(world)

    world.cluster.remove_pod("shop", world.on_node("shop", "node2")[0])

    started.ends("failed", "a new pod of Deployment web is not Ready")


def bare_pod(name, namespace="shop", **metadata):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    spec = {"nodeName": "node2", "containers": [{"name": "app"}]}
    return {
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": spec,
        "status": status,
    }


def test_a_stress_gives_way_to_a_newcomer_that_opts_out(world):
    started = run(world, stress(duration="10m"))
    world.until_effects()

    world.put(bare_pod("precious", "other", **OPT_OUT["metadata"]))

    started.ends("aborted", "Pod precious of other, which opts out")
    assert started.effects[0].ended_at - started.effects[0].at < 10
    assert_nothing_is_left(world)


def test_a_static_pod_is_guarded_too(world):
    owner = {"kind": "Node", "name": "node2", "controller": True}
    world.put(bare_pod("static", ownerReferences=[owner], **OPT_OUT["metadata"]))

    assert run(world, stress()).ends("skipped", "Pod static opts out").effects == []


def test_an_outage_that_the_run_learns_of_late_proves_nothing(world):
    world.deploy()
    started = run(world, outage(scope="all", duration="6s"))
    world.until_effects()

    started.suspend()
    world.sleep(6)
    started.resume()

    started.ends("inconclusive", "late")
    assert_nothing_is_left(world)


def test_an_outage_whose_notice_cannot_be_read_is_waited_out(world):
    world.deploy()
    started = run(world, outage(scope="all", duration="3m"))
    world.until_effects()
    trouble = world.fail("*", "pods/log", times=math.inf)
    world.sleep(180)
    world.cluster.troubles.remove(trouble)

    started.ends("inconclusive", "late")
    assert_nothing_is_left(world)


def test_the_label_of_a_run_that_is_gone_is_named(world):
    world.store.patch("nodes", None, "node2", {"metadata": {"labels": {"krkn-plugins/fault-a-1": "node-stress.f"}}})
    run(world, stress()).ends("failed", "kubectl label node node2 krkn-plugins/fault-a-1-")


def test_a_stop_waits_for_the_stress_of_a_run_in_another_namespace(world):
    world.deploy(namespace="other", replicas=2)
    run(world, stress(duration="10m"))
    world.until_effects()

    assert world.stop("other").wait().exit_status == 0
    assert_nothing_is_left(world)


def test_an_outage_of_hours_is_refused():
    with pytest.raises(InputError, match="limit of 1h"):
        bundle_of(outage(duration="7h"))


def test_a_stress_that_its_node_evicts_proves_nothing(world):
    world.deploy(replicas=2)
    started = run(world, stress())
    world.until_effects()
    world.sleep(2)

    evicted = {"status": {"phase": "Failed", "reason": "Evicted"}}
    world.store.patch("pods", "shop", carriers(world)[0]["metadata"]["name"], evicted)

    started.ends("inconclusive", "Node node2 ran short and ended the node-stress after")
    assert world.traces() + carriers(world) == []


def block_nodes(world):
    for name in ("node1", "node2"):
        world.store.patch("nodes", None, name, {"spec": {"unschedulable": True}})


def test_a_pod_that_someone_scales_away_is_not_an_eviction(world):
    world.deploy(replicas=2)
    started = run(world, stress())
    world.until_effects()
    world.scale(0)
    started.ends("passed", "lost no pod")


def test_limits_prove_nothing_on_a_node_without_the_app(world):
    world.deploy(replicas=1)
    run(world, stress()).ends("passed", "no pod of shop is on Node node2")
    limited = {"steadyState": {"after": HOLDS}}

    assert run(world, stress() | limited).ends("inconclusive", "no pod of shop is on Node node2").exit_status == 1
    run(world, stress(nodeNames=["node1"]) | limited).ends("passed")


def test_nor_do_those_of_a_load_whose_service_is_in_a_namespace_with_no_pod_there(world, monkeypatch):
    monkeypatch.setenv("APP", "http://web.other.svc:8080/")
    world.deploy(namespace="other", replicas=1)
    world.put(bare_pod("bystander", "kube-system"))
    document = stress() | {"load": {"url": {"env": "APP"}, "maxErrorRate": "1%"}}

    run(world, document, allow_system_namespaces=True).ends("inconclusive", "no pod of other is on Node node2")


def put_service(world, name, namespace="shop", **spec):
    metadata = {"name": name, "namespace": namespace}
    world.put({"kind": "Service", "metadata": metadata, "spec": {"selector": {"app": name}, **spec}})


def limited_load(url="http://web/"):
    return {"load": {"url": url, "maxErrorRate": "60%"}}


@pytest.mark.parametrize(
    ("url", "whose"),
    [
        ("http://web/", "its Service web has no"),
        ("http://web.shop:8080", "its Service web has no"),
        ("http://web.shop.svc.cluster.local/a.b", "its Service web has no"),
        ("http://10.0.0.5/", "its Service web has no"),
        ("http://10.0.0.6/", "no Service of the app has a"),
        ("https://example.com/", "no Service of the app has a"),
        ("https://shop.example.com/", "no Service of the app has a"),
        ("http://localhost:8080/", "no Service of the app has a"),
    ],
)
def test_nor_if_the_node_has_only_other_pods_of_the_loads_namespace(world, url, whose):
    world.deploy(replicas=1)
    world.put(bare_pod("batch"))
    put_service(world, "web", clusterIPs=["10.0.0.5"])
    load = limited_load(url)

    run(world, stress() | load).ends("inconclusive", f"{whose} pod on Node node2")
    run(world, stress(nodeNames=["node1"]) | load).ends("passed")

    # The Service may need that other pod, which shows if its requests suffer.
    numbers = count()
    world.sender.script = lambda _: Answer(503 if carriers(world) and next(numbers) % 2 else 200)
    run(world, stress() | load).ends("passed")


def test_a_cluster_ip_leads_to_its_service_in_any_namespace(world):
    world.deploy(namespace="other", replicas=1)
    world.put(bare_pod("batch", "other", labels={"app": "batch"}))
    put_service(world, "batch", "other")
    put_service(world, "web", "other", clusterIPs=["10.0.0.5"])

    run(world, stress() | limited_load("http://10.0.0.5/")).ends("inconclusive", "its Service web has no pod")


@pytest.mark.parametrize(("named", "verdict"), [("db", "passed"), ("web", "inconclusive")])
def test_a_backend_counts_if_the_settings_of_the_loads_pods_lead_to_it(world, named, verdict):
    on_node1 = {"nodeSelector": {"name": "node1"}}
    world.store.create("configmaps", "shop", {"metadata": {"name": "api"}, "data": {"DB_HOST": named}})
    world.deploy("web", 1, containers=[{"name": "app", "args": ["--api=http://api.shop.svc"]}], **on_node1)
    world.deploy("api", 1, containers=[{"name": "app", "envFrom": [{"configMapRef": {"name": "api"}}]}], **on_node1)
    world.deploy("db", 1, nodeSelector={"name": "node2"})
    for name in ("web", "api", "db"):
        put_service(world, name)

    run(world, stress() | limited_load()).ends(verdict)


def test_a_run_that_may_not_list_services_starts_and_is_strict(world):
    world.deploy(replicas=2)
    put_service(world, "web")
    [loaded] = bundle_of(stress() | limited_load()).scenarios
    assert [each.checked_first for each in loaded.spec.permissions() if each.resource.plural == "services"] == [False]
    world.fail("list", "services", error=403)

    run(world, stress() | limited_load()).ends("inconclusive", "allow the run to list services in namespace shop")


def drain(**fields):
    return scenario("NodeDrain", cordon=True, duration="10s", **fields)


@pytest.mark.parametrize("fault", [partial(taint, "10s", effect="NoExecute"), drain])
def test_the_limits_of_a_taint_or_drain_need_the_app_on_its_node_too(world, fault):
    world.deploy(replicas=1)
    put_service(world, "web")

    run(world, chain(fault(nodeNames=["node2"]))).ends("passed")
    run(world, fault(nodeNames=["node2"]) | limited_load()).ends("inconclusive", "no pod of shop is")
    run(world, fault(nodeNames=["node1"]) | limited_load()).ends("passed")


@pytest.mark.parametrize(
    ("limit", "verdict"),
    [({}, "inconclusive"), ({"tolerationSeconds": 300}, "inconclusive"), ({"tolerationSeconds": 5}, "passed")],
)
def test_only_a_pod_that_a_taint_evicts_in_time_meets_it(world, limit, verdict):
    world.deploy(replicas=1, tolerations=[{"key": "chaos", "operator": "Exists", "effect": "NoExecute", **limit}])
    put_service(world, "web")
    fault = taint("10s", effect="NoExecute")

    assert ("met it" in run(world, fault).ends("passed").report["message"]) == (verdict == "passed")
    run(world, fault | limited_load()).ends(verdict)


@pytest.mark.parametrize("effect", ["NoSchedule", "PreferNoSchedule"])
def test_a_taint_that_moves_no_pod_says_so_and_needs_no_more_rights(world, effect):
    world.deploy(replicas=1)
    fault = taint("10s", effect=effect, nodeNames=["node2"])

    run(world, fault | limited_load()).ends("passed", "moves no pod")

    [loaded] = bundle_of(fault | limited_load()).scenarios
    assert {each.resource.plural for each in loaded.spec.permissions()} == {"nodes"}


def test_a_backend_in_another_namespace_counts_if_the_load_suffers(world):
    world.deploy("web", 1, nodeSelector={"name": "node1"})
    world.deploy("db", 1, namespace="data", nodeSelector={"name": "node2"})
    put_service(world, "web")
    probed = stress() | {"load": {"url": "http://web/"}, "steadyState": {"after": HOLDS}}
    run(world, probed).ends("inconclusive", "no pod of shop")

    numbers = count()
    world.sender.script = lambda _: Answer(503 if carriers(world) and next(numbers) % 2 else 200)

    assert "no pod of shop" not in run(world, stress() | limited_load()).ends("passed").report["message"]


@pytest.mark.parametrize(("url", "verdict"), [("http://web/", "passed"), ("https://example.com/", "inconclusive")])
def test_a_daemon_set_counts_behind_the_loads_service(world, url, verdict):
    owner = {"kind": "DaemonSet", "name": "web", "uid": "u", "controller": True, "apiVersion": "apps/v1"}
    world.put(bare_pod("web-1", labels={"app": "web"}, ownerReferences=[owner]))
    put_service(world, "web")

    run(world, stress() | limited_load(url)).ends(verdict)


def test_a_pod_that_the_guards_keep_from_a_drain_does_not_count(world):
    world.deploy(replicas=1)
    put_service(world, "web")

    started = run(world, drain(nodeNames=["node1"], minAvailable=1) | limited_load())

    started.ends("inconclusive", "no pod of shop is among those taken off Node node1")


def test_plan_and_stop_say_that_an_outage_cannot_be_ended(world):
    options = RunOptions(repository="registry.invalid/chaos", allow_node_faults=True)
    [step] = preview(bundle_of(outage()), options, world.cluster.api).steps
    assert any("cannot be ended early" in each for each in step.guards)
    started = run(world, outage())
    world.until_effects()
    world.sleep(10)

    stop = world.stop().wait()

    assert stop.exit_status == 1
    assert "cannot be reached to end it early, so the node's kernel ends it in 1" in stop.output
    started.ends("dirty", "recover -n shop")
    world.sleep(120)
    assert world.recover().wait().exit_status == 0
    assert_nothing_is_left(world)


def test_so_does_a_stop_in_the_namespace_of_one_of_its_pods(world):
    world.deploy(namespace="other", replicas=2)
    started = run(world, outage())
    world.until_effects()
    world.sleep(10)

    stop = world.stop("other").wait()

    assert stop.exit_status == 1
    assert "Node node2 is cut off: an outage cannot be reached" in stop.output
    started.ends("dirty")


@pytest.mark.parametrize("document", [stress(), outage(duration="10s")], ids=lambda each: each["kind"])
def test_whenever_a_run_is_killed_recover_leaves_nothing(world, document):
    for tenths in range(1, 30):
        started = run(world, document)
        world.sleep(tenths / 10)
        started.kill()
        world.sleep(200)

        assert world.recover().wait().exit_status == 0
        assert_nothing_is_left(world)
    assert world.cluster.effects
