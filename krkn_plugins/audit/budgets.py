"""What a PodDisruptionBudget allows, as the disruption controller works it out."""

from collections.abc import Mapping

from krkn_plugins.model.objects import Json
from krkn_plugins.model.selectors import Selector
from krkn_plugins.model.values import Amount


def selector_of(budget: Json) -> Selector | None:
    """None if it selects no pod."""
    selector = budget["spec"].get("selector")
    return None if selector is None else label_selector(selector)


def label_selector(given: Json) -> Selector:
    return Selector.from_data(given) if any(given.values()) else Selector()


def selects(budget: Json, labels: Mapping[str, str]) -> bool:
    selector = selector_of(budget)
    return selector is not None and selector.matches(labels)


def evictions_allowed(budget: Json, pods: int) -> int:
    """While it selects this many pods, and all of them are Ready."""
    spec = budget["spec"]
    if why_always_refusing(budget):
        return 0
    if "maxUnavailable" in spec:
        return min(pods, Amount.from_data(spec["maxUnavailable"]).to_keep(pods))
    return max(0, pods - Amount.from_data(spec["minAvailable"]).to_keep(pods))


def cannot_be_counted(budget: Json) -> bool:
    """As when it needs the size of an owner that has none, such as a Job."""
    return any(each.get("reason") == "SyncFailed" for each in budget.get("status", {}).get("conditions", ()))


def why_always_refusing(budget: Json) -> str | None:
    if budget["spec"].keys().isdisjoint(("minAvailable", "maxUnavailable")):
        return "it has neither minAvailable nor maxUnavailable"
    if cannot_be_counted(budget):
        return "its controller cannot count the pods that it should have"
    return None
