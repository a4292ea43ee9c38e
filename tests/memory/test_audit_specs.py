"""The rules on budgets, spreading and rollouts judge what a spec does, and not that it has a field."""

import pytest

from krkn_plugins.audit.findings import suspicions_of, weakness_as_json
from krkn_plugins.audit.rule import NotTried, Unprovable
from tests.memory.namespaces import add, add_workload, read

OWN, OTHER = {"matchLabels": {"app": "it"}}, {"matchLabels": {"app": "other"}}
NODE, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"


def finding_of(world, rule):
    findings = suspicions_of(*read(world, rules=rule, workloads="it"))
    assert len(findings) <= 1
    return findings[0] if findings else None


def assert_sign(world, rule, words):
    finding = finding_of(world, rule)
    assert words in finding.suspicion.sign if words else finding is None


def add_budget(world, selector=OWN, **spec):
    add(world, "poddisruptionbudgets", "pdb", {"selector": selector, **spec})


def add_autoscaler(world, least, name="it"):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": name}, "minReplicas": least}
    add(world, "horizontalpodautoscalers", name, spec)


@pytest.mark.parametrize(
    ("bounds", "blocking", "missing"),
    [
        ({}, "neither minAvailable nor maxUnavailable", None),
        ({"minAvailable": 4}, "allows no eviction of the pods", None),
        ({"minAvailable": "76%"}, "allows no eviction of the pods", None),
        ({"minAvailable": "75%"}, None, None),
        ({"maxUnavailable": "0%"}, "allows no eviction of the pods", None),
        ({"maxUnavailable": "1%"}, None, None),
        ({"maxUnavailable": 3}, None, None),
        ({"maxUnavailable": "76%"}, None, "all of its pods may be evicted together"),
        ({"maxUnavailable": 4}, None, "all of its pods may be evicted together"),
        ({"minAvailable": 0}, None, "all of its pods may be evicted together"),
    ],
)
def test_a_budget_is_judged_by_what_it_allows(world, bounds, blocking, missing):
    add_workload(world, "it", 4)
    add_budget(world, **bounds)

    assert_sign(world, "blocking-budget", blocking)
    assert_sign(world, "no-budget", missing)
    assert read(world)[0].components["it"].refuses_evictions == bool(blocking)


@pytest.mark.parametrize(
    ("rule", "bounds"),
    [
        ("blocking-budget", {"minAvailable": 2}),
        ("blocking-budget", {"minAvailable": "60%"}),
        ("no-budget", {"maxUnavailable": 2}),
    ],
)
@pytest.mark.parametrize("least", [2, 3])
def test_no_dry_run_is_asked_about_a_size_that_it_does_not_have(world, rule, bounds, least):
    add_workload(world, "it", 4)
    add_autoscaler(world, least)
    add_budget(world, **bounds)

    assert_sign(world, rule, "autoscaler" if least == 2 else None)
    if finding := finding_of(world, rule):
        assert not finding.suspicion.component.refuses_evictions
        with pytest.raises(Unprovable, match="it has 4 replicas just now"):
            finding.rule.pod_to_ask(finding.suspicion.component)


@pytest.mark.parametrize(("least", "has_command"), [(1, False), (2, True)])
def test_a_budget_is_not_loosened_for_what_may_shrink_to_one_pod(world, least, has_command):
    add_workload(world, "it", 4)
    add_autoscaler(world, least)
    add_budget(world, minAvailable=2)

    assert weakness_as_json([finding_of(world, "blocking-budget")])["fix"].startswith("kubectl") == has_command


@pytest.mark.parametrize(
    ("least", "blocking", "missing"),
    [(5, "of the pods", None), (4, "autoscaler", None), (3, "autoscaler", "together"), (2, None, "together")],
)
def test_a_budget_counts_the_pods_of_every_workload_under_it(world, least, blocking, missing):
    add_workload(world, "it", 2)
    add_workload(world, "other", 3)
    add_autoscaler(world, 1, "other")
    add_budget(world, {}, minAvailable=least)

    assert_sign(world, "blocking-budget", blocking)
    assert_sign(world, "no-budget", missing)


def test_a_budget_on_a_label_that_only_a_live_pod_has_is_seen(world):
    add_workload(world, "it")
    world.store.patch("pods", "shop", "it-1", {"metadata": {"labels": {"role": "primary"}}})
    add_budget(world, {"matchLabels": {"role": "primary"}}, minAvailable=1)

    finding = finding_of(world, "blocking-budget")

    assert finding.rule.pod_to_ask(finding.suspicion.component).name == "it-1"
    assert_sign(world, "no-budget", None)


def test_a_budget_that_its_controller_cannot_count_blocks(world):
    add_workload(world, "it")
    add_budget(world, maxUnavailable=1)
    failed = {"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed"}
    world.store.patch("poddisruptionbudgets", "shop", "pdb", {"status": {"conditions": [failed]}})

    assert_sign(world, "blocking-budget", "cannot count the pods")
    assert "minAvailable that is a number" in weakness_as_json([finding_of(world, "blocking-budget")])["fix"]


def test_no_second_budget_is_printed_beside_a_loose_one(world):
    add_workload(world, "it")
    add_budget(world, minAvailable=0)

    assert "Tighten the budget that it has" in weakness_as_json([finding_of(world, "no-budget")])["fix"]


def test_a_budget_on_a_daemon_set_blocks_no_drain(world):
    add_workload(world, "it", kind="DaemonSet")
    add_budget(world, maxUnavailable=0)

    assert_sign(world, "blocking-budget", None)


def label_node(world, name, **labels):
    world.store.patch("nodes", None, name, {"metadata": {"labels": labels}})


def needing(key, operator, *values):
    terms = [{"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def spreading(key=NODE, selector=OWN, **more):
    rule = {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}
    return {"topologySpreadConstraints": [rule | more]}


def avoiding(selector=OWN, **more):
    term = {"weight": 1, "podAffinityTerm": {"topologyKey": NODE, "labelSelector": selector, **more}}
    return {"affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}}


NO_RULE, PINNED = "node1, and no rule spreads them", "node1, and its spec allows no other"


@pytest.mark.parametrize(
    ("effect", "tolerations", "sign"),
    [
        ("NoSchedule", [], None),
        ("PreferNoSchedule", [], NO_RULE),
        ("NoSchedule", [{"operator": "Exists"}], NO_RULE),
        ("NoExecute", [{"key": "team", "value": "a"}], NO_RULE),
        ("NoSchedule", [{"key": "team", "value": "b"}], None),
        ("NoSchedule", [{"key": "team", "operator": "Exists", "effect": "NoExecute"}], None),
    ],
)
def test_a_tainted_node_is_a_place_only_for_what_tolerates_it(world, effect, tolerations, sign):
    add_workload(world, "it", pod={"tolerations": tolerations})
    world.store.patch("nodes", None, "node2", {"spec": {"taints": [{"key": "team", "value": "a", "effect": effect}]}})

    assert_sign(world, "no-spread", sign)


@pytest.mark.parametrize(
    ("pod", "sign"),
    [
        ({"nodeSelector": {"os": "linux"}}, NO_RULE),
        ({"nodeSelector": {"gpus": "2"}}, None),
        (needing("gpus", "Exists"), None),
        (needing("gpus", "Gt", "1"), None),
        (needing("gpus", "NotIn", "4"), NO_RULE),
        ({"nodeName": "node1"}, PINNED),
        (needing(NODE, "In", "node1"), PINNED),
        (needing(NODE, "In", "node1") | spreading(), PINNED),
        (needing(NODE, "In", "node1", "node2"), NO_RULE),
        (spreading(), None),
        (spreading(selector={}, matchLabelKeys=["app"]), None),
        (spreading(selector=OTHER), NO_RULE),
        (spreading(selector=None), NO_RULE),
        (spreading(ZONE), NO_RULE),
        (spreading("os"), NO_RULE),
        (spreading(whenUnsatisfiable="DoNotSchedule", maxSkew=3), NO_RULE),
        (avoiding(), None),
        (avoiding(OTHER), NO_RULE),
        (avoiding(namespaces=["other"]), NO_RULE),
        (avoiding(mismatchLabelKeys=["app"]), NO_RULE),
    ],
)
def test_pods_on_one_node_are_suspected_if_they_could_be_apart_and_no_rule_asks_it(world, pod, sign):
    add_workload(world, "it", pod=pod)
    label_node(world, "node1", os="linux", gpus="2")
    label_node(world, "node2", os="linux")

    assert_sign(world, "no-spread", sign)


@pytest.mark.parametrize(
    ("zones", "key", "sign"), [("aab", NODE, "in the zone a"), ("aab", ZONE, None), ("abc", NODE, None)]
)
def test_a_rule_on_nodes_spreads_over_no_zones(world, zones, key, sign):
    add_workload(world, "it", pod=spreading(key))
    world.store.create("nodes", None, {"metadata": {"name": "node3"}, "spec": {}})
    for number, zone in enumerate(zones, 1):
        label_node(world, f"node{number}", **{ZONE: zone})

    assert_sign(world, "no-spread", sign)


@pytest.mark.parametrize(("pod", "sign"), [({}, NO_RULE), (spreading(ZONE), None)])
def test_nodes_that_may_not_be_read_are_taken_to_be_several(world, pod, sign):
    add_workload(world, "it", pod=pod)
    world.fail("list", "nodes", error=403)

    assert_sign(world, "no-spread", sign)


@pytest.mark.parametrize(
    ("pod", "start"),
    [({}, "kubectl"), (spreading(selector=OTHER), "Let its rule"), (needing(NODE, "In", "node1"), "Widen")],
)
def test_a_spread_rule_is_printed_only_where_it_would_work(world, pod, start):
    add_workload(world, "it", pod=pod)

    assert weakness_as_json([finding_of(world, "no-spread")])["fix"].startswith(start)


@pytest.mark.parametrize(
    ("kind", "replicas", "limits", "left", "is_suspected"),
    [
        ("Deployment", 1, {}, 1, False),
        ("Deployment", 4, {}, 3, False),
        ("Deployment", 1, {"maxSurge": 0}, 0, True),
        ("Deployment", 2, {"maxSurge": "0%"}, 1, False),
        ("Deployment", 2, {"maxSurge": "200%", "maxUnavailable": "99%"}, 1, False),
        ("Deployment", 2, {"maxUnavailable": "100%"}, 0, True),
        ("StatefulSet", 1, {}, 0, False),
        ("StatefulSet", 3, {"maxUnavailable": "10%"}, 2, False),
        ("StatefulSet", 3, {"maxUnavailable": "99%"}, 1, False),
        ("StatefulSet", 3, {"maxUnavailable": 3}, 0, True),
        ("StatefulSet", 3, {"maxUnavailable": 3, "partition": 1}, 1, False),
        ("DaemonSet", 3, {"maxUnavailable": "70%"}, 0, True),
        ("DaemonSet", 3, {"maxUnavailable": 0, "maxSurge": 1}, 3, False),
    ],
)
def test_each_controller_has_its_own_defaults_and_rounding(world, kind, replicas, limits, left, is_suspected):
    field = "strategy" if kind == "Deployment" else "updateStrategy"
    add_workload(world, "it", replicas, kind, spec={field: {"rollingUpdate": limits}}, ports=[{"port": 80}])

    assert read(world)[0].components["it"].left_in_a_rollout == left
    assert_sign(world, "rollout-gap", "all of its pods stop at once" if is_suspected else None)


def test_a_gap_at_a_smaller_size_is_not_tried(world):
    add_workload(world, "it", 4, spec={"strategy": {"rollingUpdate": {"maxUnavailable": 2}}})
    add_autoscaler(world, 2)

    finding = finding_of(world, "rollout-gap")

    assert "once its autoscaler leaves 2" in finding.suspicion.sign
    with pytest.raises(Unprovable, match="it has 4 replicas just now"):
        finding.rule.trial(finding.suspicion)


def test_a_paused_deployment_is_not_restarted(world):
    add_workload(world, "it", spec={"strategy": {"type": "Recreate"}, "paused": True})

    finding = finding_of(world, "rollout-gap")

    with pytest.raises(NotTried, match="it is paused"):
        finding.rule.trial(finding.suspicion)
