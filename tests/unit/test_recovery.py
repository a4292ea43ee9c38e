from krkn_plugins.faults.remove_pod.replacements import Replacements
from krkn_plugins.model.objects import Owner, Pod

WEB = Owner("Deployment", "web")
DB = Owner("StatefulSet", "db")


def pod(name, owner=WEB, uid=None, ready=True, terminating=False):
    return Pod(name, uid or name, {}, owner, "node", "Running", ready, terminating)


def after_killing(*victims, others=()):
    replacements = Replacements(victims[0].owner, [*victims, *others])
    for victim in victims:
        replacements.expect(victim)
    return replacements


def test_only_a_new_ready_pod_counts():
    replacements = after_killing(pod("a"), others=[pod("b", ready=False)])

    assert not replacements.observe(pod("a"), at=11)
    assert not replacements.observe(pod("b"), at=11)
    assert not replacements.observe(pod("c", ready=False), at=12)
    [recovered] = replacements.observe(pod("c"), at=15)
    assert (recovered.victim_uid, recovered.at, recovered.scheduled_at, recovered.by) == ("a", 15, 12, "c")


def test_one_replacement_does_not_vouch_for_two_scenarios():
    replacements = after_killing(pod("a"), others=[pod("b")])

    assert not replacements.observe(pod("b", terminating=True), at=11)
    assert not replacements.observe(pod("c"), at=12)
    assert replacements.observe(pod("d"), at=13)


def test_a_replacement_that_flaps_counts_once():
    replacements = after_killing(pod("a"), pod("b"))

    seen = [replacements.observe(pod("c", ready=ready), at=11) for ready in (True, False, True)]

    assert [len(each) for each in seen] == [1, 0, 0]


def test_a_stateful_pod_is_back_under_its_own_name():
    replacements = after_killing(pod("db-0", DB, "old"))

    assert not replacements.observe_all([pod("db-0", DB, "old"), pod("db-1", DB)], at=11)
    assert replacements.observe_all([pod("db-0", DB, "new")], at=12)


def test_a_surplus_pod_needs_no_replacement():
    assert after_killing(pod("a"), others=[pod("b")]).accept_size(1)
    assert not after_killing(pod("a"), others=[pod("b")]).accept_size(2)
    assert not after_killing(pod("a")).accept_size(0)


def test_a_restart_is_dated_even_if_the_kubelet_has_lost_the_last_state():
    status = {"name": "app", "restartCount": 1, "state": {"running": {"startedAt": "1970-01-01T00:01:00Z"}}}
    pod = {
        "metadata": {"name": "web", "uid": "1"},
        "spec": {"containers": []},
        "status": {"containerStatuses": [status]},
    }
    assert Pod.from_json(pod).last_exit_at == 60
