"""Inputs as krknctl's field descriptors, in the groups that the operator's console shows."""

from collections.abc import Iterable

from krkn_plugins.packaging.inputs import Input

_GROUPS = {
    "Targets": "What may be hit, and what must stay.",
    "Fault": "What is done to the targets.",
    "Schedule": "It runs once, unless these say otherwise.",
    "Evidence": "Load, checks and probes around the fault.",
    "Document": "A whole file, in place of the fields.",
    "Safety": "Dry runs, and what a run may reach.",
    "Images": "Where steps and injectors come from, and how they run.",
    "Output": "Reports, logs and metrics.",
    "Cluster": "Which cluster to reach.",
    "Engine": "Settings of the Krkn engine.",
}
_GROUP_OF_KEY = {
    key: group
    for group, keys in {
        "Targets": "namespace matchers minAvailable count nodeSelector nodeNames guard",
        "Schedule": "when interval cron wait ticks for seed continue detachOnTerm",
        "Safety": "dryRun strict allowNodeFaults allowSystemNamespaces uncoordinated runKey",
        "Images": "runner repository plainHttp serviceAccount pullSecret verifyKey startTimeout",
        "Evidence": "agentLabels agentAnnotations agentServiceAccount",
        "Output": "name report junit html markdown logFormat metricsAddr",
    }.items()
    for key in keys.split()
}
_GROUP_OF_SECTION = {
    "blocks": "Evidence",
    "environment": "Evidence",
    "source": "Document",
    "access": "Cluster",
    "debug": "Cluster",
    "engine": "Engine",
}


def descriptors(inputs: Iterable[Input]) -> list[dict[str, str]]:
    """Every value is a string: one of any other type makes krknctl reject the whole label."""
    return [_descriptor(each) for each in inputs if not each.hidden]


def grouped(inputs: Iterable[Input], suffix: str = "group") -> list[dict[str, str]]:
    """Each group's own entry, then its fields. A name may stand once in an image, so the labels differ in `suffix`.

    krknctl knows the type `group` from 0.12.1 on, which makes that the oldest release that can read an image.
    """
    fields, found = [each for each in inputs if not each.hidden], []
    for title, description in _GROUPS.items():
        name = f"{title.lower()}-{suffix}"
        if members := [_descriptor(each) | {"group": name} for each in fields if _group_of(each) == title]:
            heading = Input(name, name.upper().replace("-", "_"), (), title, description, "group")
            found += [_descriptor(heading), *members]
    return found


def _group_of(field: Input) -> str:
    return _GROUP_OF_SECTION.get(field.path[0]) or _GROUP_OF_KEY.get(field.path[1], "Fault")


def _descriptor(field: Input) -> dict[str, str]:
    descriptor = {
        "name": field.name,
        "variable": field.variable,
        "type": field.type,
        "short_description": field.title,
        "description": field.description or field.title,
        "required": str(field.required).lower(),
    }
    # An empty default sends krknctl into endless recursion.
    if field.default:
        descriptor["default"] = field.default
    if field.mount_path:
        descriptor["mount_path"] = field.mount_path
    if field.secret:
        descriptor["secret"] = "true"
    if field.choices:
        descriptor |= {"allowed_values": ",".join(field.choices), "separator": ","}
    return descriptor
