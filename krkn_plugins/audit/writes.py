"""What the rules about writes share."""

import json
import re

from krkn_plugins.audit.component import Component
from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.audit.rule import NotTried
from krkn_plugins.model.measurements import Limit
from krkn_plugins.model.roles import Role
from krkn_plugins.runtime.succession import SECONDS_WITH_TWO_PRIMARIES

# Many of the lost answers are to reads, or to the opening of a connection.
_FEWEST_LOST_ANSWERS = 10


def breach_of(outcome: Outcome, *limits: Limit) -> str | None:
    """It raises NotTried if there is none only because nothing could be shown."""
    for name, breach in outcome.wrong_writes.items():
        if name in limits:
            return breach
    if not (writes := outcome.record.writes) or writes.doubt:
        raise NotTried(writes.doubt if writes else outcome.record.message)
    return None


def after_lost_answers(callee: str, outcome: Outcome, *limits: Limit) -> str | None:
    lost = f"{outcome.effect:.0f} answers of {callee} were lost"
    if breach := breach_of(outcome, *limits):
        return f"when {lost}, {breach}"
    if outcome.effect < _FEWEST_LOST_ANSWERS:
        raise NotTried(f"only {lost}, which is too few to tell; raise the load's `rate`")
    return None


def successor_in(outcome: Outcome) -> str | None:
    return outcome.record.failover[1].successor if outcome.record.failover else None


def has_a_new_primary(component: Component, outcome: Outcome) -> bool:
    """After a trial of any kind. Only a Failover asks the store, so the others are judged by the pods' labels."""
    before = component.roles_of([each.first for each in outcome.lives if each.first.ready])
    after = component.roles_of([each.last for each in outcome.lives if not each.gone_at])
    was_promoted = any(role is Role.REPLICA and after.get(name) is Role.PRIMARY for name, role in before.items())
    return was_promoted or bool(successor_in(outcome))


def has_failed_over(outcome: Outcome) -> bool:
    """For long enough that its fault may end."""
    change = outcome.record.failover
    return bool(change and change[1].successor and outcome.end - change[0] >= SECONDS_WITH_TWO_PRIMARIES)


def advice_for(component: Component, by_sign: dict[str, str], otherwise: str) -> str:
    """That of the first pattern which its spec has. Its variables are left out, since they may name other stores."""
    container, metadata = component.container, component.workload.json["metadata"]
    parts = [container.get(each) for each in ("name", "image", "command", "args", "ports")]
    labels = [each.labels for each in component.pods[:1]]
    text = json.dumps([parts, labels, metadata.get("ownerReferences"), component.service_ports], default=dict)
    return next((advice for sign, advice in by_sign.items() if re.search(sign, text)), otherwise)
