"""Every kind that a document may name. The audit runs the others, and is loaded only when it is asked for."""

from krkn_plugins.authoring.kind import Conduct, Kind
from krkn_plugins.installed_kinds import all_kinds, installed_kind
from krkn_plugins.model.image import AUDIT_KIND, WORKFLOW_KIND
from krkn_plugins.model.words import folded


def find_kind(name: str) -> type[Kind] | None:
    if folded(name) != folded(AUDIT_KIND):
        return installed_kind(name)
    from krkn_plugins.audit.kind import Audit

    return Audit


def conduct_of(kind: type[Kind]) -> Conduct | None:
    if kind.__name__ != AUDIT_KIND:
        return None
    from krkn_plugins.audit.kind import conduct_audit

    return conduct_audit


def image_kinds() -> list[str]:
    """Everything that has an image and a ScenarioPlugin."""
    return [*(kind.__name__ for kind in all_kinds()), AUDIT_KIND, WORKFLOW_KIND]
