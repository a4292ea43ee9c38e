"""What the rules about writes share."""

import json
import re

from krkn_plugins.audit.component import Component
from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.audit.rule import NotTried
from krkn_plugins.model.measurements import Limit
from krkn_plugins.runtime.succession import SECONDS_WITH_TWO_PRIMARIES


def breach_of(outcome: Outcome, *limits: Limit) -> str | None:
    """It raises NotTried if there is none only because nothing could be shown."""
    for _, check in outcome.record.checks:
        if check.name in limits and not check.passed:
            return check.message
    if not (writes := outcome.record.writes) or writes.doubt:
        raise NotTried(writes.doubt if writes else outcome.record.message)
    return None


def successor_in(outcome: Outcome) -> str | None:
    return outcome.record.failover[1].successor if outcome.record.failover else None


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
