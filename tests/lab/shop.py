"""The lab's shop, and what each of its scenarios must say of the weak variant."""

from tests.command import ROOT, eventually
from tests.lab.servers import text_at
from tests.lab.space import REGISTRY, shell

SHOP = ROOT / "lab/shop"
JOURNEY = SHOP / "journey.yaml"
ORDER_WEAKNESSES = {("no-timeout", "checkout"), ("no-reconnect", "worker")}
# The last leaves the weak shop broken.
CAUSES = {
    "slow-dependency": "requests waited for the part that was slow",
    "missing-dependency": "Deployment recommendations had no Ready pod",
    "lost-pod": "Deployment catalog had no Ready pod",
    "deep-liveness": "the liveness probe of Deployment cart failed",
    "no-reconnect": "never reconnects",
}
DEPENDENCIES = {
    *(("front", each, 8080) for each in ("cart", "catalog", "recommendations")),
    *((each, "redis", 6379) for each in ("cart", "catalog")),
}


def build_shop():
    image, base = f"{REGISTRY}/lab/shop:1", f"BASE={REGISTRY}/lab/python:3.11"
    shell("docker", "build", "--network=host", "--build-arg", base, "-f", SHOP / "Containerfile", "-t", image, SHOP)
    shell("docker", "push", image)


def deploy_shop(space, variant, with_orders=False):
    """The address of its front. It starts sooner without the four workloads that only orders need."""
    space.kubectl("apply", "-k", SHOP / variant, *(() if with_orders else ("--selector", "part!=orders")))
    space.kubectl("wait", "deployments", "--all", "--for=condition=Available", "--timeout=3m")
    return serving(space)


def serving(space):
    """Once it gives whole pages, and its connections to pods that have gone are used up."""
    url = f"http://{space.get('service', 'front')['spec']['clusterIP']}:8080/"
    eventually(lambda: all("green tea" in (text_at(url) or "") for _ in range(60)))
    return url


def try_scenario(space, name, repository):
    report = space.folder / f"{name}.json"
    flags = ("-n", space.name, "--repository", repository, "--report", report)
    return space.command("run", SHOP / f"scenarios/{name}.yaml", *flags, report=report)
