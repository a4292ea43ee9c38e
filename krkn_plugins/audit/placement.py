"""The nodes on which a pod could run, and the rules that keep a workload's pods apart."""

from collections.abc import Iterator, Mapping, Sequence

from krkn_plugins.audit.budgets import label_selector
from krkn_plugins.model.node import Node, tolerates
from krkn_plugins.model.objects import Json

NODE_LABEL, ZONE_LABEL = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
_NAME_FIELD = "metadata.name"
_REQUIRED, _PREFERRED = (f"{each}DuringSchedulingIgnoredDuringExecution" for each in ("required", "preferred"))


def labels_of(node: Node) -> dict[str, str]:
    """With its name, which a term can ask for too."""
    return {NODE_LABEL: node.target.name, **node.touched.labels, _NAME_FIELD: node.target.name}


def takes(node: Node, pod_spec: Json) -> bool:
    labels = labels_of(node)
    return _admits(node, pod_spec) and any(all(_holds(each, labels) for each in term) for term in _terms_of(pod_spec))


def would_take_unpinned(node: Node, pod_spec: Json, nodes: Sequence[Node]) -> bool:
    """If the pod asked only for a sort of node, such as one with a GPU, and not for certain nodes or zones."""
    labels, names = labels_of(node), {each.target.name for each in nodes}

    def pins(wanted: Json) -> bool:
        is_a_place = wanted["key"] in (NODE_LABEL, ZONE_LABEL) or not names.isdisjoint(wanted.get("values", ()))
        return is_a_place and wanted["operator"] == "In"

    terms = _terms_of(pod_spec)
    return _admits(node, pod_spec) and any(all(pins(each) or _holds(each, labels) for each in term) for term in terms)


def keys_spread_over(pod_spec: Json, labels: Mapping[str, str], namespace: str, replicas: int) -> Iterator[str]:
    """The topology keys of those of its rules, soft or hard, that count its own pods."""
    for rule in pod_spec.get("topologySpreadConstraints", ()):
        allows_all = rule.get("whenUnsatisfiable") == "DoNotSchedule" and rule.get("maxSkew", 1) >= replicas
        if _counts(rule, labels) and not allows_all:
            yield rule["topologyKey"]
    apart = pod_spec.get("affinity", {}).get("podAntiAffinity", {})
    for rule in (*apart.get(_REQUIRED, ()), *(each["podAffinityTerm"] for each in apart.get(_PREFERRED, ()))):
        is_here = "namespaceSelector" in rule or namespace in (rule.get("namespaces") or [namespace])
        if is_here and _counts(rule, labels) and labels.keys().isdisjoint(rule.get("mismatchLabelKeys", ())):
            yield rule["topologyKey"]


def _counts(rule: Json, labels: Mapping[str, str]) -> bool:
    return rule.get("labelSelector") is not None and label_selector(rule["labelSelector"]).matches(labels)


def _admits(node: Node, pod_spec: Json) -> bool:
    if node.cordoned:
        return False
    for key, effect in node.taints:
        value = node.taint_values.get((key, effect), "")
        is_tolerated = any(tolerates(each, key, value, effect) for each in pod_spec.get("tolerations", ()))
        if effect != "PreferNoSchedule" and not is_tolerated:
            return False
    return True


def _terms_of(pod_spec: Json) -> list[list[Json]]:
    """A node must meet every requirement of one of them."""
    exact = dict(pod_spec.get("nodeSelector", {}))
    if pod_spec.get("nodeName"):
        exact[_NAME_FIELD] = pod_spec["nodeName"]
    always = [{"key": key, "operator": "In", "values": [value]} for key, value in exact.items()]
    terms = pod_spec.get("affinity", {}).get("nodeAffinity", {}).get(_REQUIRED, {}).get("nodeSelectorTerms") or [{}]
    return [[*always, *each.get("matchExpressions", ()), *each.get("matchFields", ())] for each in terms]


def _holds(wanted: Json, labels: Mapping[str, str]) -> bool:
    value, values = labels.get(wanted["key"]), wanted.get("values", ())
    match wanted["operator"]:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case operator:
            if not (value and value.isdecimal() and values and values[0].isdecimal()):
                return False
            return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])
