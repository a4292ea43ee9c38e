"""What runs assume of the API. It is checked on the lab and on the in-memory cluster, so that the second stays true.

A subclass has the fixtures `api` and `namespace`, and `deploy(replicas)`, which gives the Ready pods of `web`.
"""

import pytest

from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import CONFIG_MAPS, DEPLOYMENTS, EVICTIONS, NODES, PODS, Resource, everywhere
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.writes import Remote, version_of
from krkn_plugins.model.objects import Owner, Pod, Workload

BUDGETS = Resource("policy", "poddisruptionbudgets", "PodDisruptionBudget")


def refusal(request, *arguments, **settings):
    with pytest.raises(ApiError) as caught:
        request(*arguments, **settings)
    assert not caught.value.maybe_applied
    return caught.value


def soon(check):
    deadline = clock.Deadline(90)
    while not (result := check()):
        assert not deadline.passed, "it never came true"
        clock.sleep(0.1)
    return result


def evict(api, namespace, name, **preconditions):
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    api.create(EVICTIONS, namespace, body | {"deleteOptions": {"preconditions": preconditions}}, parent=name)


class ApiContract:
    @pytest.fixture
    def made(self, api, namespace):
        body = {"metadata": {"name": "a", "labels": {"own": "a"}}, "data": {"x": "1", "y": "2"}}
        return api.create(CONFIG_MAPS, namespace, body)

    def test_a_name_is_taken_once(self, api, namespace, made):
        assert api.get(CONFIG_MAPS, namespace, "a") == made
        assert refusal(api.create, CONFIG_MAPS, namespace, {"metadata": {"name": "a"}}).status == 409

    def test_what_is_missing_is_a_404(self, api, namespace):
        assert api.find(CONFIG_MAPS, namespace, "none") is None
        assert refusal(api.patch, CONFIG_MAPS, namespace, "none", {}).status == 404
        assert refusal(api.delete, CONFIG_MAPS, namespace, "none", {}).status == 404
        assert refusal(evict, api, namespace, "none").status == 404

    def test_a_patch_merges_and_null_removes(self, api, namespace, made):
        patch = {"data": {"x": None, "z": "3"}, "metadata": {"labels": {"own": None}}}

        patched = api.patch(CONFIG_MAPS, namespace, "a", patch)

        assert (patched["data"], "labels" in patched["metadata"]) == ({"y": "2", "z": "3"}, False)

    def test_only_a_real_change_moves_the_version(self, api, namespace, made):
        tried = api.patch(CONFIG_MAPS, namespace, "a", {"data": {"x": "9"}}, dry_run=True)
        same = api.patch(CONFIG_MAPS, namespace, "a", {"data": {"x": "1"}})
        changed = api.patch(CONFIG_MAPS, namespace, "a", {"data": {"x": "9"}})

        assert tried["data"] == changed["data"]
        assert version_of(made) == version_of(same) != version_of(changed)

    def test_a_write_to_an_older_version_is_a_conflict(self, api, namespace, made):
        api.patch(CONFIG_MAPS, namespace, "a", {"data": {"x": "9"}})

        stale = {"resourceVersion": version_of(made)}
        assert refusal(api.patch, CONFIG_MAPS, namespace, "a", {"metadata": stale, "data": {"x": "8"}}).status == 409
        assert refusal(api.delete, CONFIG_MAPS, namespace, "a", {"preconditions": stale}).status == 409
        assert refusal(api.delete, CONFIG_MAPS, namespace, "a", {"preconditions": {"uid": "other"}}).status == 409

    def test_an_immutable_config_map_keeps_its_data(self, api, namespace):
        api.create(CONFIG_MAPS, namespace, {"metadata": {"name": "a"}, "immutable": True, "data": {"x": "1"}})

        assert refusal(api.patch, CONFIG_MAPS, namespace, "a", {"data": {"x": "2"}}).status == 422

    @pytest.mark.parametrize(
        ("query", "names"),
        [
            ({"labelSelector": "own"}, ["a", "b"]),
            ({"labelSelector": "own=b"}, ["b"]),
            ({"labelSelector": "own,!other"}, ["a"]),
            ({"fieldSelector": "metadata.name=a"}, ["a"]),
        ],
    )
    def test_selectors(self, api, namespace, made, query, names):
        api.create(CONFIG_MAPS, namespace, {"metadata": {"name": "b", "labels": {"own": "b", "other": ""}}})

        assert api.list(CONFIG_MAPS, namespace, lambda each: each["metadata"]["name"], **query).items == names

    def test_a_watch_gives_what_came_after_a_list(self, api, namespace, made):
        version = api.list(CONFIG_MAPS, namespace, dict).version
        api.create(CONFIG_MAPS, namespace, {"metadata": {"name": "unwatched"}})
        api.patch(CONFIG_MAPS, namespace, "a", {"data": {"x": "9"}})
        api.delete(CONFIG_MAPS, namespace, "a", {})

        changes = api.watch(CONFIG_MAPS, namespace, version, fieldSelector="metadata.name=a")

        seen = [(each["type"], each["object"]["data"]["x"]) for each in changes if each["type"] != "BOOKMARK"]
        assert seen == [("MODIFIED", "9"), ("DELETED", "9")]

    def test_an_evicted_pod_is_replaced(self, api, namespace, deploy):
        [name] = deploy(1)
        pod = Pod.from_json(api.get(PODS, namespace, name))
        on_its_node = api.list(everywhere(PODS), None, Pod.from_json, fieldSelector=f"spec.nodeName={pod.node}").items
        assert (pod.owner, pod.uid in [each.uid for each in on_its_node]) == (Owner("Deployment", "web"), True)
        assert api.find(NODES, None, pod.node)

        evict(api, namespace, name, uid=pod.uid)

        assert (found := api.find(PODS, namespace, name)) is None or Pod.from_json(found).terminating
        [new] = soon(lambda: [each for each in api.list(PODS, namespace, Pod.from_json).items if each.available])
        assert (new.owner, new.name != name) == (pod.owner, True)

    def test_a_fence_keeps_a_late_deletion_from_landing_and_leaves_nothing(self, api, namespace, deploy):
        [name] = deploy(1)
        before = api.get(PODS, namespace, name)

        assert not Remote(api, PODS, namespace, name, read_by_list=True).settle(
            version_of(before), lambda _: False, True
        )

        options = {"preconditions": {"resourceVersion": version_of(before)}}
        assert refusal(api.delete, PODS, namespace, name, options).status == 409
        after = Pod.from_json(api.get(PODS, namespace, name))
        assert (after.available, after.labels) == (True, before["metadata"]["labels"])

    def test_a_budget_refuses_an_eviction(self, api, namespace, deploy):
        [name] = deploy(1)
        spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
        api.create(BUDGETS, namespace, {"metadata": {"name": "web"}, "spec": spec})

        assert refusal(evict, api, namespace, name).refused_by_budget

    def test_a_scaled_deployment_falls_short_until_its_pods_are_ready(self, api, namespace, deploy):
        deploy(1)

        scaled = Workload("Deployment", api.patch(DEPLOYMENTS, namespace, "web", {"spec": {"replicas": 2}}))

        assert scaled.shortfall() == "its controller has not seen the change"
        soon(lambda: not Workload("Deployment", api.get(DEPLOYMENTS, namespace, "web")).shortfall())
        assert sum(api.list(PODS, namespace, lambda each: Pod.from_json(each).available).items) == 2
