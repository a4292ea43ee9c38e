from datetime import datetime

import pytest

from krkn_plugins.model.objects import Touched
from krkn_plugins.model.policy import GroupImpact, Impact
from tests.unit.loading import load, refusal

FRIDAY_NOON = datetime.fromisoformat("2026-03-13T12:00:00+00:00").timestamp()
IMPACT = Impact(
    namespace="prod-eu",
    labels={"team": "cart"},
    kind="GorillaKill",
    actions=["pod-kill"],
    matched=[Touched("Pod", "web-1", {"tier": "front"})],
    groups=[GroupImpact("Deployment web", 1, 4), GroupImpact("Deployment api", 1, 2)],
    starts_at=FRIDAY_NOON,
    seconds=600,
)


def text(rules):
    return f"{{kind: BlastRadiusPolicy, name: p, spec: {{enforcement: Enforce, {rules}}}}}"


def window(kind, schedule, duration="1h", zone="UTC"):
    return f"timeWindows: {{{kind}: [{{name: w, schedule: '{schedule}', duration: {duration}, timezone: {zone}}}]}}"


@pytest.mark.parametrize(
    ("rules", "breached"),
    [
        ("scope: {}, targetLimits: {}, protectedResources: {}", False),
        ("protectedResources: {namespaces: [prod-*]}", True),
        ("protectedResources: {namespaces: [prod]}", False),
        ("scope: {namespaces: [staging]}, targetLimits: {maxTargets: 0}", False),
        ("scope: {labelSelector: {matchLabels: {team: cart}}}, targetLimits: {maxTargets: 0}", True),
        ("scope: {labelSelector: {matchLabels: {team: other}}}, targetLimits: {maxTargets: 0}", False),
        ("protectedResources: {labels: {tier: front, other: x}}", True),
        ("protectedResources: {names: [{kind: pod, name: web-1, namespace: other}]}", False),
        ("targetLimits: {maxTargets: 2, maxPercentage: 50}", False),
        ("targetLimits: {maxPercentage: 49}", True),
        ("actionLimits: {allowedActions: [gorilla-kill], maxDuration: 10m}", False),
        ("actionLimits: {allowedActions: [killing]}", True),
        (window("blocked", "0 12 * * 5"), True),
        (window("blocked", "0 11 * * 5"), False),
        (window("blocked", "5 12 * * *"), True),
        (window("blocked", "0 13 * * *", zone="Europe/Paris"), True),
        (window("blocked", "0 12 1 * 5"), False),
        (window("allowed", "0 9 * * 1-5", "8h"), False),
        (window("allowed", "0 9 * * 0", "8h"), True),
        (window("allowed", "5 11 * * *"), True),
    ],
)
def test_rules(rules, breached):
    [policy] = load(text(rules)).policies

    assert bool(policy.breaches(IMPACT)) == breached
    assert load(str(policy.as_document())).policies == [policy]


def test_a_window_that_could_never_match_is_refused():
    assert "is not a time zone" in refusal(text(window("blocked", "0 12 * * 5", zone="Paris")))
    assert "is not a cron" in refusal(text(window("blocked", "noon")))
