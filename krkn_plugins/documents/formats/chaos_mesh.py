"""Chaos Mesh's objects: a fault, a Schedule, a Workflow or a StatusCheck."""

import math

from krkn_plugins.documents.formats.chaos_mesh_checks import Check
from krkn_plugins.documents.formats.chaos_mesh_faults import fault_steps
from krkn_plugins.documents.formats.chaos_mesh_schedules import (
    put_on_old_scheduler,
    put_on_schedule,
    scheduled_fault,
    spec_in,
)
from krkn_plugins.documents.formats.chaos_mesh_workflows import read_workflow
from krkn_plugins.documents.formats.fields import KEPT_BY_KUBERNETES, Fields
from krkn_plugins.documents.formats.flow import Flow, Step, paused
from krkn_plugins.documents.reader import RawDocument

_GROUPS = ("chaos-mesh.org/", "pingcap.com/")
_STOPS = ("experiment.chaos-mesh.org/pause", "workflow.chaos-mesh.org/abort")
_CLEAN_FINALIZER = "chaos-mesh.chaos-mesh.org/cleanFinalizer"
_OWNER_LABELS = ("chaos-mesh.org/controlled-by", "chaos-mesh.org/workflow")


def read(source: RawDocument) -> Flow | None:
    version = str(source.get("apiVersion") or "").strip()
    if not (version.startswith(_GROUPS) or (not version and source.kind.endswith("Chaos"))):
        return None
    top = Fields.of(source)
    if top.text("apiVersion") and version.partition("/")[2] != "v1alpha1":
        top.refuse("apiVersion", f"{version} is not known; write chaos-mesh.org/v1alpha1")
    top.harmless("status", why="Chaos Mesh writes it, and ignores it in a new object")
    metadata, kind = top.block("metadata"), top.text("kind")
    prefix = metadata.text("generateName")
    name = metadata.text("name") or prefix or kind.lower()
    is_stopped = _is_stopped(metadata)
    _note_the_rest(metadata)
    steps = _steps(top, kind, name, metadata.text("namespace") or source.namespace or "")
    top.refuse_unread()
    return Flow(name, paused(steps) if is_stopped else steps, top.notes)


def _steps(top: Fields, kind: str, name: str, home: str) -> list[Step]:
    spec = top.block("spec")
    if kind == "StatusCheck":
        return [Check.read(name, spec, aborts=False).step(home, math.inf)]
    if kind == "Workflow":
        return read_workflow(spec, home).steps
    if kind == "Schedule":
        steps = (
            _scheduled_workflow(spec, home) if spec.text("type") == "Workflow" else scheduled_fault(name, spec, home)
        )
        put_on_schedule(steps, spec)
        return steps
    steps = fault_steps(top, "kind", name, spec, home)
    if "scheduler" in spec:
        put_on_old_scheduler(steps, spec.block("scheduler"))
    return steps


def _scheduled_workflow(spec: Fields, home: str) -> list[Step]:
    steps, seconds = read_workflow(spec_in(spec, "Workflow"), home)
    if seconds == math.inf:
        spec.refuse("workflow", "has a step with no deadline, so in Chaos Mesh its first run never ends; give one")
    return steps


def _is_stopped(metadata: Fields) -> bool:
    """Chaos Mesh heeds each annotation on only some kinds. Whoever wrote one on another meant it too."""
    annotations = metadata.block("annotations")
    stops = [(annotations, key) for key in _STOPS if annotations.get(key, bool)]
    if metadata.text("deletionTimestamp"):
        stops.append((metadata, "deletionTimestamp"))
    for holder, key in stops:
        holder.note(key, "stops it, so nothing is run")
    return bool(stops)


def _note_the_rest(metadata: Fields) -> None:
    metadata.harmless(*KEPT_BY_KUBERNETES, "clusterName", why="Kubernetes keeps these for itself")
    annotations, labels = metadata.block("annotations"), metadata.block("labels")
    annotations.harmless(_CLEAN_FINALIZER, why="it only lets the object be deleted")
    labels.harmless(*_OWNER_LABELS, why="it only lets an owner find the object")
    for owner in metadata.blocks("ownerReferences"):
        if owner.text("apiVersion").startswith(_GROUPS):
            owner.note("kind", f"a {owner.text('kind')} made this object; here it runs by itself")
    for block in (annotations, labels):
        seeming = [key for key in block.undeclared() if "chaos-mesh.org" in key or key.startswith("krkn-plugins")]
        block.left_out(*seeming, why="means nothing in this place, to Chaos Mesh or here")
        block.harmless(*block.undeclared(), why="it is for people and for other programs")
