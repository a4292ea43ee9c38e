"""Litmus's files: a ChaosEngine, or an Argo Workflow of them as ChaosCenter exports it."""

from krkn_plugins.documents.formats.argo import workflow_steps
from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import Flow
from krkn_plugins.documents.formats.litmus_engine import Installed, engine_steps, identity
from krkn_plugins.documents.reader import RawDocument

_KINDS = {"litmuschaos.io": ("ChaosEngine",), "argoproj.io": ("Workflow", "CronWorkflow")}


def read(source: RawDocument) -> Flow | None:
    group = str(source.get("apiVersion")).strip().partition("/")[0]
    if group not in _KINDS:
        return None
    top = Fields.of(source)
    if source.kind not in _KINDS[group]:
        top.refuse("kind", f"{source.kind} of {group} cannot be run; give a {' or a '.join(_KINDS[group])}")
    name, home = identity(top)
    steps = (engine_steps if source.kind == "ChaosEngine" else workflow_steps)(top, name, home, Installed(source))
    top.refuse_unread()
    while not steps[-1].kind:  # Nothing waits for these pauses.
        steps.pop()
    return Flow(name, steps, top.notes, goes_on_after_failure=True)
