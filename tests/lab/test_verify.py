from tests.command import krkn_plugins
from tests.lab.space import REGISTRY, WEB_IMAGE, shell


def verified(space, base, instructions):
    shell("docker", "build", "--network=none", "-t", space.name, "-", stdin=f"FROM {base}\n{instructions}")
    return krkn_plugins("images", "verify", space.name).ends(1).output


def test_this_projects_image_has_no_finding(repository):
    assert "0 errors, 0 warnings" in krkn_plugins("images", "verify", f"{repository}:workflow").ends(0).output
    [line] = krkn_plugins("images", "verify", f"{repository}:none").ends(1).output.splitlines()
    assert "cannot pull" in line


def test_the_traps_of_history_and_start_up(space):
    instructions = r"""
        LABEL krknctl.description="d" krknctl.title="t"
        RUN mkdir /home/krkn && echo true >/home/krkn/run.sh
        USER 1001
    """

    output = verified(space, f"{REGISTRY}/lab/python:3.11", instructions)

    for problem in (
        "error: no command in its history is LABEL krknctl.title=",
        "error: krknctl.description shares its LABEL instruction",
        "error: it has no label krknctl.input_fields.global",
        "error: uid 1001 may not run /home/krkn/run.sh",
        "error: /home/krkn/run.sh has no shebang",
        "error: it has no ENTRYPOINT",
        "warning: its USER may be unable to read the kubeconfig",
    ):
        assert problem in output
    assert "sees no" not in output
    assert "cannot run /bin/bash" in verified(space, WEB_IMAGE, "")
