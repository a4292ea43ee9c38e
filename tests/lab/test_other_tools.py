"""The victims of other tools' files, against what each tool's own rules choose."""

import json

import pytest

from tests.lab.echo import Echo
from tests.lab.injectors import lift
from tests.lab.relay import start_relay
from tests.lab.servers import http_server, serve_app, status_at
from tests.lab.stand_ins import BRIDGE
from tests.lab.test_images import docker_run, encoded
from tests.memory.other_tools import WEB, engine, fault, kill_pods, pod_kill


def placed(space, document):
    return json.loads(json.dumps(document).replace("shop", space.name))


def test_chaos_mesh_selectors_intersect(space):
    pods = list(space.deploy(replicas=4))
    space.bare_pod("other", {"app": "other"})
    space.kubectl("annotate", "pod", *pods[:3], "other", "chaos=yes")
    node = space.get("pod", pods[0])["spec"]["nodeName"]
    expected = {each for each in pods[:3] if space.get("pod", each)["spec"]["nodeName"] == node}
    selector = WEB | {"annotationSelectors": {"chaos": "yes"}, "nodeSelectors": {"kubernetes.io/hostname": node}}
    document = placed(space, pod_kill(selector=selector))

    run = space.run(document, flags=["--kubeconfig", space.least_account(space.file(document))]).ends(0)

    assert (set(run.victims), set(pods) - space.pods().keys()) == (expected, expected)


def test_one_pod_of_two_namespaces(space, other_space):
    before = space.deploy(replicas=1) | other_space.deploy(replicas=1)
    document = placed(space, pod_kill(mode="one", selector=WEB | {"namespaces": [space.name, other_space.name]}))

    space.run(document, flags=["--allow-many-namespaces"]).ends(0)

    assert len(before.keys() - space.pods().keys() - other_space.pods().keys()) == 1


def test_litmus_takes_only_annotated_workloads_of_its_kind_and_probes_from_inside(space, repository):
    serve_app(space, replicas=2, drain_seconds=2)
    web, spared = space.pods(), space.deploy("spared", 1, labels={"tier": "a"})
    space.kubectl("annotate", "deployment", "web", "litmuschaos.io/chaos=true")
    inputs = {"url": "http://web:8080/missing", "method": {"get": {"criteria": "!=", "responseCode": "200"}}}
    probe = {
        "name": "gone",
        "type": "httpProbe",
        "mode": "Continuous",
        "httpProbe/inputs": inputs,
        "runProperties": {"retry": 3},
    }
    spec = {"annotationCheck": "true", "appinfo": {"appns": "shop", "applabel": "app!=db", "appkind": "deployment"}}
    variables = {"TOTAL_CHAOS_DURATION": 1, "CHAOS_INTERVAL": 1, "PODS_AFFECTED_PERC": 99, "FORCE": "false"}
    document = engine("pod-delete", [probe], spec, DEFAULT_HEALTH_CHECK="true", **variables)

    run = space.run(placed(space, document), flags=["--repository", repository]).ends(0)

    assert (len(run.victims), run.victims[0] in web, spared.keys() <= space.pods().keys()) == (1, True, True)
    assert [each["passed"] for each in run.scenario["checks"]] == [True] * 3


@pytest.mark.parametrize("image", ["killing", "workflow"])
def test_an_image_takes_a_krkn_file(space, repository, image):
    web, spared = space.deploy(replicas=2), space.deploy("my-web", 1)
    document = encoded(space, placed(space, kill_pods(label_selector=None, name_pattern="web", kill=2)))

    docker_run(space, f"{repository}:{image}", kubeconfig=space.kubeconfig(), DOCUMENT=document).ends(0)

    assert space.pods().keys() & {*web, *spared} == spared.keys()


def test_an_application_outage_in_one_direction_lets_answers_through(space, repository):
    echo, other = Echo(space, repository), Echo(space, repository, "other")
    outage = {"application_outage": {"namespace": space.name, "pod_selector": "{app: echo}", "block": ["Ingress"]}}

    run = space.run(outage, flags=["--repository", repository]).until_it_says(" Pod ")

    assert (other.reaches(echo.address), echo.reaches(other.address)) == (False, True)
    lift(run)


def test_an_http_path_without_a_wildcard_is_the_whole_path(space, repository):
    with http_server(lambda _: (200, ""), BRIDGE) as url:
        relay = start_relay(space, repository, {9000: (BRIDGE, int(url.rpartition(":")[2]))})
        chaos = fault(
            "HTTPChaos",
            selector={"labelSelectors": {"app": "echo"}},
            port=9000,
            path="/v?/*/cart",
            target="Response",
            replace={"code": 503},
        )
        run = space.run(placed(space, chaos), flags=["--repository", repository]).until_it_says(" Pod ")

        assert [status_at(relay, each) for each in ("/v1/a/cart", "/v1/a/cart/1", "/v11/a/cart")] == [503, 200, 200]
        lift(run)
