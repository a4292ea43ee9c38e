"""Chaos Mesh's faults that come to several of ours."""

from tests.lab.space import pod_spec
from tests.lab.test_other_tools import placed
from tests.memory.other_tools import fault


def test_containers_of_one_pod_are_killed_together(space, repository):
    spec = pod_spec()
    spec["containers"].append(spec["containers"][0] | {"name": "side", "command": ["sleep", "3600"]})
    spec["containers"][1]["image"] = f"{repository}:container-kill"
    workload = space.workload_spec("web", 2)
    workload["template"]["spec"] = spec
    space.apply("apps/v1", "Deployment", "web", spec=workload)
    space.ready(2, "app=web")
    chaos = fault("PodChaos", action="container-kill", mode="one", containerNames=["web", "side"])

    space.run(placed(space, chaos), flags=["--repository", repository]).ends(0)

    statuses = [each["status"]["containerStatuses"] for each in space.get("pods")["items"]]
    assert sorted([each["restartCount"] for each in pod] for pod in statuses) == [[0, 0], [1, 1]]
