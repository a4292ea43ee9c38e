"""Each fault as a visitor of the shop sees it, and its end when everything of ours is killed."""

import pytest

from tests.command import eventually
from tests.lab.injectors import in_place, kill_run_and_injectors, recover, start
from tests.lab.servers import text_at
from tests.lab.shop import deploy_shop, serving

pytestmark = pytest.mark.usefixtures("shop_image")

# The fixed shop puts these in place of what it cannot get, so its page shows what was hit and what was spared.
NO_ADVICE, NO_CART, NO_VIEWS = "no advice today", "some items", "many times"
CASES = [
    ("front", "NetworkDelay", {"services": ["recommendations"], "latency": "500ms"}, NO_ADVICE),
    ("front", "HttpFault", {"services": ["recommendations"], "status": 503}, NO_ADVICE),
    ("cart", "ConnectionReset", {"services": ["redis"]}, NO_CART),
    ("recommendations", "PodFreeze", {}, NO_ADVICE),
]


def gaps_at(url):
    page = text_at(url, timeout=5)
    return page and [each for each in (NO_ADVICE, NO_CART, NO_VIEWS) if each in page]


def test_one_dependency_fails_the_rest_is_spared_and_the_fault_ends_by_itself(space, repository):
    url = deploy_shop(space, "fixed")
    space.kubectl("scale", "deployment", "front", "cart", "--replicas=1")
    space.ready(2, "app in (front, cart)")

    for target, kind, fields, gap in CASES:
        serving(space)
        [pod] = space.pods(f"app={target}")
        run = start(space, repository, kind, "15s", {"podName": pod}, **fields)

        pages = [gaps_at(url) for _ in range(5)]
        assert ([gap] in pages, all(gap in each for each in pages)) == (True, True), (kind, pages)
        kill_run_and_injectors(space, run, pod)
        eventually(lambda: gaps_at(url) == [], 25)
        recover(space)


def test_a_zone_is_cut_off_and_comes_back_by_itself(space, repository):
    deploy_shop(space, "fixed")
    pods = [each for each in space.get("pods")["items"] if each["metadata"]["labels"]["app"] != "redis"]
    in_zone = {each["metadata"]["name"] for each in pods if each["spec"]["nodeName"] == "node1"}
    assert 0 < len(in_zone) < len(pods)

    def silent():
        urls = {each["metadata"]["name"]: f"http://{each['status']['podIP']}:8080/healthz" for each in pods}
        # A pod of the other zone must answer, however slow the machine is.
        return {name for name, url in urls.items() if not text_at(url, timeout=0.7 if name in in_zone else 10)}

    run = space.inject("ZoneOutage", flags=["--repository", repository], zone="zone1", duration="20s")
    for name in in_zone:
        in_place(run, name)

    assert silent() == in_zone
    for name in in_zone:
        kill_run_and_injectors(space, run, name)
    eventually(lambda: not silent(), 60)
    recover(space)
