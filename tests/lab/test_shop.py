import pytest

from tests.lab.shop import CAUSES, deploy_shop, serving, try_scenario

pytestmark = pytest.mark.usefixtures("shop_image")


@pytest.mark.timing("a pod that is short of CPU fails requests, which changes the diagnosis")
def test_each_weakness_fails_with_its_cause(space, repository):
    deploy_shop(space, "weak")

    for name, cause in CAUSES.items():
        serving(space)
        run = try_scenario(space, name, repository).ends(1)

        assert (run.scenario["verdict"], cause in run.scenario["diagnosis"]["cause"]) == ("failed", True), run.output
        assert cause in run.output


@pytest.mark.timing("the scenarios limit the error rate and the latency under load")
def test_the_fixed_twin_feels_each_fault_and_passes(space, repository):
    deploy_shop(space, "fixed")

    for name in CAUSES:
        run = try_scenario(space, name, repository).ends(0)

        felt = any(each["effect"]["observed"] for each in run.scenario["targets"])
        assert (run.scenario["verdict"], felt) == ("passed", True), run.output
        assert run.scenario["load"]["during"]["requests"] > 0


def test_the_load_meets_one_slow_pod_of_three(space, repository):
    load = {"url": deploy_shop(space, "fixed"), "vus": 3, "maxP99": "1s"}
    document = space.document("NetworkDelay", matchers={"deploymentName": "front"}, latency="1s", duration="4s")

    run = space.run(document | {"load": load}, flags=["--repository", repository]).ends(1)

    assert "maxP99 is breached" in run.scenario["message"]
