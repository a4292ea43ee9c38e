"""What a Litmus experiment aims at: the engine's app, narrowed by variables."""

import re
from dataclasses import dataclass, field, replace

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.litmus_variables import Variables
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.selectors import Operator, Requirement, Selector

# What the operator writes for an `appinfo` that has only `appns`.
_ANY_KIND = "KIND"
_NOT_LITMUS = "!chaosUID,name!=chaos-operator"


@dataclass(frozen=True)
class App:
    namespaces: list[str]
    place: str
    kind: str = ""
    """Empty for any."""
    labels: Selector | None = None
    names: list[str] = field(default_factory=list)
    """Of workloads of that kind, or of pods."""
    flaw: str = ""
    """Why it selects nothing. It matters only if no variable names the targets."""
    needs_annotation: bool = False

    def matchers(self, **where: object) -> Json:
        if self.flaw:
            raise InputError(f"{self.place}: {self.flaw}")
        if self.kind == "pod":
            return self.named(self.names, **where)
        everything = Selector() if self.kind else Selector.parse(_NOT_LITMUS)
        # With one workload, no match is already a failure.
        where["needsEachOwner"] = len(self.names * len(self.namespaces)) > 1
        return {"labels": self.labels or everything} | self._where(ownerKind=self.kind, ownerNames=self.names, **where)

    def named(self, pods: list[str], **where: object) -> Json:
        return {"podNames": pods} | self._where(**where)

    def by_label(self, **where: object) -> Json:
        """Partitions and node faults take one label in one namespace."""
        if not self.flaw and (self.labels is None or len(self.namespaces) > 1):
            raise InputError(f"{self.place}: this experiment needs an app by its label, in one namespace")
        return self.matchers(**where)

    def _where(self, **where: object) -> Json:
        where["ownerAnnotations"] = {"litmuschaos.io/chaos": "true"} if self.needs_annotation else None
        return {"where": {key: value for key, value in where.items() if value} or None}


def app_of(spec: Fields, home: str) -> App:
    """Of the engine. `home` is the engine's own namespace."""
    if "selectors" in spec:
        spec.left_out("appinfo", why="is left out, since selectors take its place")
        app = _selected(spec)
    elif spec.raw("selectors") is not None:
        spec.refuse("selectors", "is empty; give workloads or pods")
    else:
        app = _from_appinfo(spec, home)
    return replace(app, needs_annotation=spec.get("annotationCheck", bool, False))


def _from_appinfo(spec: Fields, home: str) -> App:
    info = spec.block("appinfo")
    namespace, kind, label = info.text("appns"), info.text("appkind"), info.text("applabel")
    if kind and label:
        return replace(_one([_Entry(kind, namespace or home, label)], info, "applabel"), place=spec.place("appinfo"))
    app = App([namespace or home], spec.place("appinfo"))
    if kind or label:
        return replace(app, flaw="give both appkind and applabel, as Litmus requires")
    if not namespace:
        return replace(app, flaw="names no app; give appinfo or selectors, or name the pods or the node in a variable")
    if info.raw("applabel") is not None:
        return replace(app, flaw="applabel is empty; give it with appkind, or remove it to mean any pod of appns")
    return app


def _selected(spec: Fields) -> App:
    selectors, entries = spec.block("selectors"), []
    if ("workloads" in selectors) == ("pods" in selectors):
        spec.refuse("selectors", "give either workloads or pods")
    for each in selectors.blocks("pods"):
        entries.append(_Entry("pod", each.text("namespace"), ",".join(each.texts("names"))))
    for each in selectors.blocks("workloads"):
        if "names" in each and "labels" in each:
            each.refuse("labels", "cannot stand beside names")
        chosen = ",".join(each.texts("names")) or each.text("labels")
        entries.append(_Entry(each.text("kind"), each.text("namespace"), chosen))
    return _one(entries, spec, "selectors")


def overridden(app: App, variables: Variables, home: str) -> App:
    """The operator hands the engine's app to an experiment as TARGETS, and a variable of that name replaces it."""
    if "TARGETS" in variables.names():
        given = _from_targets(variables, home)
        if not (app.flaw or (not app.kind and app.namespaces == given.namespaces)):
            variables.note("TARGETS", "takes the place of the engine's own app, as it does in Litmus")
        app = replace(given, needs_annotation=app.needs_annotation)
    variables.refuse_any("APP_LABEL", "APP_KIND", why="only early Litmus read it; give appinfo or selectors")
    for key, wanted in (("APP_NAMESPACE", app.namespaces[0]), ("CHAOS_NAMESPACE", home)):
        if variables.text(key, wanted) != wanted:
            variables.refuse(key, "is not the namespace that the engine gives; name the app's in appinfo.appns")
    return app


def _from_targets(variables: Variables, home: str) -> App:
    if not (given := variables.text("TARGETS")):
        return App([home], variables.place("TARGETS"), flaw="is empty, and hides the engine's app; remove it")
    entries = []
    for each in given.split(";"):
        if len(parts := [part.strip() for part in each.split(":")]) != 3:
            variables.refuse("TARGETS", "should be kind:namespace:[labels or names], with ; between several")
        entries.append(_Entry(parts[0], parts[1], parts[2].removeprefix("[").removesuffix("]").strip()))
    return _one(entries, variables, "TARGETS")


@dataclass(frozen=True)
class _Entry:
    kind: str
    namespace: str
    chosen: str
    """Labels if it has an `=`, and otherwise names."""


def _one(entries: list[_Entry], holder: Fields, key: str) -> App:
    kinds, namespaces = {each.kind for each in entries}, list(dict.fromkeys(each.namespace for each in entries))
    chosen, place = list(dict.fromkeys(each.chosen for each in entries)), holder.place(key)
    if key != "applabel" and "" in (*kinds, *namespaces):
        holder.refuse(key, "each entry needs its kind and its namespace")
    if len(kinds) > 1 or len(set(entries)) < len(namespaces) * len(chosen):
        holder.refuse(key, "its entries differ in kind, or from namespace to namespace; write one engine for each")
    if (kind := kinds.pop()) == _ANY_KIND and chosen == [""] and len(namespaces) == 1:
        return App(namespaces, place)
    if not all(re.search(r"\w", each) for each in chosen):
        holder.refuse(key, "each entry needs names or labels")
    if not any("=" in each for each in chosen):
        names = [name.strip() for each in chosen for name in each.split(",")]
        if not all(re.fullmatch(r"[-.a-z0-9]+", each) for each in names):
            holder.refuse(key, "with no `=` in it, Litmus takes it for names; write names, or a label such as app=web")
        return App(namespaces, place, kind.lower(), names=names)
    if kind.lower() == "pod":
        holder.refuse(key, "the kind `pod` takes names; for labels, give the kind of the pods' workload")
    labels = Fields({key: ",".join(chosen)}, holder.locate, []).require(key, Selector)
    terms = labels.requirements
    if len(terms) > 1 and {(each.key, each.operator) for each in terms} == {(terms[0].key, Operator.IN)}:
        values = tuple(dict.fromkeys(value for each in terms for value in each.values))
        labels = Selector((Requirement(key=terms[0].key, operator=Operator.IN, values=values),))
    elif len(chosen) > 1:
        holder.refuse(key, "its entries have different labels; write one engine for each")
    elif len(terms) > 1:
        holder.note(key, "a pod must have all of these labels; Litmus takes any of them")
    return App(namespaces, place, kind.lower(), labels)


def pods(variables: Variables, app: App, container: str = "") -> Json:
    nodes, amount = variables.get("NODE_LABEL", Selector), _amount(variables)
    if names := variables.texts("TARGET_PODS"):
        if nodes:
            variables.note("NODE_LABEL", "narrows TARGET_PODS here, though Litmus ignores it beside them")
        matchers, amount = app.named(names, nodeSelector=nodes, container=container), _all_of(names)
    else:
        matchers = app.matchers(nodeSelector=nodes, container=container)
        if app.kind == "pod" and not nodes:
            amount = _all_of(app.names * len(app.namespaces))
        elif not app.kind:
            variables.notes.append(f"{app.place}: names only a namespace, so any pod in it may be hit")
    sequence = variables.choice("SEQUENCE", ("parallel", "serial", "random"), "parallel")
    if in_turn := sequence != "parallel" and amount["count"] != 1:
        if sequence == "random":
            variables.note("SEQUENCE", "serial is always taken, and none is drawn")
        if "podNames" in matchers:
            variables.note("SEQUENCE", "the pods take turns in a random order, and not in that of their list")
    return {"matchers": matchers, **amount, "oneAtATime": in_turn or None}


def _all_of(names: list[str]) -> Json:
    return {"count": "100%" if len(names) > 1 else 1}


def _amount(variables: Variables) -> Json:
    found = re.fullmatch("(?:([0-9]{1,3})-)?([0-9]{1,3})", variables.text("PODS_AFFECTED_PERC") or "0")
    if not found or not int(found[1] or 0) <= int(found[2]) <= 100:
        variables.refuse("PODS_AFFECTED_PERC", "should be a whole percentage, or a range such as 20-50")
    if not int(found[2]):
        return {"count": 1}
    return {"count": f"{int(found[2])}%", "countFrom": f"{max(1, int(found[1]))}%" if found[1] else None}


def node(variables: Variables, app: App) -> Json:
    variables.refuse_any("APP_NODE", why="only early Litmus read it; call it TARGET_NODE")
    if names := variables.texts("TARGET_NODE"):
        if len(names) > 1:
            variables.refuse("TARGET_NODE", "should be one node, as Litmus requires")
        variables.left_out("NODE_LABEL", why="is left out, since TARGET_NODE takes its place")
        return {"nodeNames": names}
    if labels := variables.get("NODE_LABEL", Selector):
        return {"nodeSelector": labels, "count": 1}
    return {"nodesOf": app.by_label(), "count": 1}


def one_container(variables: Variables) -> str:
    if (name := variables.text("TARGET_CONTAINER")).lower() == "all" or "," in name:
        variables.refuse("TARGET_CONTAINER", "only one container can be honoured")
    return name


def lasting(variables: Variables, app: App, default: float = 60) -> Json:
    return pods(variables, app, one_container(variables)) | {"duration": variables.total(default)}
