"""A whole image: what it takes to start it in a Docker engine, and the way that its registry serves it."""

from collections.abc import Iterator

from docker import DockerClient
from docker.errors import APIError

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import IMAGE_UID
from krkn_plugins.packaging.verify.finding import Finding
from krkn_plugins.packaging.verify.labels import check_history, check_labels
from krkn_plugins.registry.client import RegistryClient
from krkn_plugins.registry.reference import Reference
from krkn_plugins.workflow.runners.docker_engine import docker_errors

_SCRIPT = "/home/krkn/run.sh"
_SECONDS = 60
_OPERATOR = "the operator starts it as uid 1001, through /bin/bash -c /home/krkn/run.sh"
_WAYS_OUT = "use a registry that converts to schema 1, a later client, or `krkn-plugins run`"
# By the test that fails.
_NEEDS = {
    f"[[ -f {_SCRIPT} ]]": Finding(f"uid 1001 sees no {_SCRIPT}", f"copy it there, into an open folder: {_OPERATOR}"),
    f"[[ ! -f {_SCRIPT} || -r {_SCRIPT} && -x {_SCRIPT} ]]": Finding(
        f"uid 1001 may not run {_SCRIPT}", "give it mode 0755"
    ),
    f"[[ ! -r {_SCRIPT} ]] || {{ read -r line <{_SCRIPT}; [[ $line == '#!'* && $line != *$'\\r' ]]; }}": Finding(
        f"{_SCRIPT} has no shebang, or has CRLF line ends", "start it with #!/bin/bash, and save it with LF"
    ),
    "type cat sleep base64": Finding("it lacks cat, sleep or base64", "install coreutils: the operator uses them"),
}


def check_image(client: DockerClient, image: str, starts_it: bool = True) -> list[Finding]:
    with docker_errors(f"verify {image}"):
        found = client.images.get(image)
        config, labels, history = found.attrs["Config"], found.labels, [each["CreatedBy"] for each in found.history()]
        findings = [*check_labels(labels), *check_history(labels, history)]
        findings += _check_start(client, image) if starts_it else ()
    if not config.get("Entrypoint"):
        findings.append(Finding("it has no ENTRYPOINT, which clients start", f'add ENTRYPOINT ["{_SCRIPT}"]'))
    if (config.get("User") or "root").partition(":")[0] not in ("root", "0"):
        problem = "its USER may be unable to read the kubeconfig that krknctl mounts with mode 0600"
        findings.append(Finding(problem, "start as root, read it, then drop to 1001", breaks=False))
    return findings


def check_registry(client: RegistryClient, image: Reference) -> Iterator[Finding]:
    try:
        if image.tag and not client.serves_labels_as_schema_1(image):
            problem = f"{image.registry} serves no schema 1 manifest with its labels"
            yield Finding(f"{problem}, and so krknctl 0.12 and the Krkn operator crash on it", _WAYS_OUT, breaks=False)
    except ChaosError as error:
        yield Finding(f"it is not known whether Krkn's clients can read it: {error}", "check the login", breaks=False)


def _run_bash(client: DockerClient, image: str, script: str) -> int | None:
    """Its exit status, or None if it did not start. It has no network, no capability and nowhere to write."""
    container = client.containers.create(
        image,
        entrypoint=["/bin/bash", "-c", script],
        user=f"{IMAGE_UID}:{IMAGE_UID}",
        network_mode="none",
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        read_only=True,
    )
    try:
        container.start()
        return int(container.wait(timeout=_SECONDS)["StatusCode"])
    except APIError as error:
        if "/bin/bash" not in str(error):
            raise
        return None
    finally:
        container.remove(force=True, v=True)


def _check_start(client: DockerClient, image: str) -> Iterator[Finding]:
    tests = "".join(f"{{ {test}; }} || ((failed |= 1 << {bit}))\n" for bit, test in enumerate(_NEEDS))
    failed = _run_bash(client, image, f"failed=0\n{tests}exit $failed")
    if failed is None or failed >> len(_NEEDS):
        yield Finding("uid 1001 cannot run /bin/bash", f"install bash: {_OPERATOR}")
    else:
        yield from (finding for bit, finding in enumerate(_NEEDS.values()) if failed >> bit & 1)
