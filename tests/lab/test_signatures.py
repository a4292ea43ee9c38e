from base64 import b64encode

from krkn_plugins.registry.reference import Reference
from krkn_plugins.registry.signatures import sign
from tests.lab.copies import copy
from tests.lab.space import REGISTRY, WEB, experiment, shell
from tests.lab.test_images import docker_run, encoded


def test_an_unsigned_or_re_tagged_image_is_refused_before_any_step(space, repository, keys):
    space.deploy(replicas=1)
    own = f"{REGISTRY}/{space.name}"
    digests = {tag: copy(f"tested:{tag}", f"{space.name}:{tag}") for tag in ("killing", "dev-demo", "network-loss")}
    kill = space.workflow(experiment("kill", "Killing", matchers=WEB), experiment("look", "DevDemo", ["kill"]))

    def signed(tag, key):
        sign(Reference.parse(f"{own}:{tag}@{digests[tag]}"), keys / f"{key}.key", plain_http=False)

    def refusal(document=kill, runner="pod"):
        flags = ["--runner", runner, "--repository", own, "--verify-key", keys / "own.pub"]
        return space.run(document, flags=flags).ends(1).report["message"]

    signed("killing", "own")
    assert f"has not signed {own}:dev-demo" in refusal()
    signed("dev-demo", "other")
    assert f"has not signed {own}:dev-demo" in refusal(runner="docker")
    injected = space.document("NetworkLoss", matchers=WEB, percent=1, duration="1s")
    assert f"has not signed {own}:network-loss" in refusal(injected, "local")
    copy("tested:killing", f"{space.name}:dev-demo")
    assert "was signed as killing, and has been re-tagged" in refusal()
    variables = {"REPOSITORY": own, "VERIFY_KEY": b64encode((keys / "own.pub").read_bytes()).decode()}
    in_image = docker_run(space, f"{repository}:workflow", DOCUMENT=encoded(space, kill), **variables)
    assert "has been re-tagged" in in_image.ends(1).output
    assert space.writes() == []

    shell(
        "cosign",
        "verify",
        "--key",
        keys / "own.pub",
        "--insecure-ignore-tlog",
        "--new-bundle-format=false",
        f"{own}:killing",
    )
