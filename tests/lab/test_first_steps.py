"""What a newcomer runs first."""

import json
import re
from xml.etree import ElementTree

import pytest

from tests.command import COMMAND, ROOT, Process
from tests.lab.shop import deploy_shop
from tests.lab.space import OFFLINE, REGISTRY


@pytest.mark.timing("its audit and its scenarios limit the error rate under load")
def test_every_command_of_the_tutorial_works(space, repository, shop_image):
    deploy_shop(space, "weak", with_orders=True)
    # The lab has no route out, so a build takes its base and its wheels from there.
    offline = f'krkn-plugins() {{ [[ $1 == images ]] && set -- "$@" {" ".join(map(str, OFFLINE))}; {COMMAND} "$@"; }}'
    settings = {"NAMESPACE": space.name, "REPOSITORY": repository}
    tutorial, output = (ROOT / "docs/tutorial.md").read_text(), ""

    for block in re.findall(r"(?s)```sh\n(.*?)```", tutorial):
        process = Process("bash", "-eo", "pipefail", "-c", f"{offline}\n{block}", env=settings, cwd=space.folder)
        output += process.ends(int("# exits with 1" in block), timeout=600).output

    for shown in re.findall(r"(?m)^(?:SUSPECTED|PROVED) .*", tutorial):
        assert re.search(re.sub(r"\d+", r"\\d+", re.escape(shown)), output), output
    assert "kubectl" in output.partition("PROVED")[2].partition("kind: ")[0]
    assert not ElementTree.parse(space.folder / "chaos.xml").findall(".//failure")


def test_the_demo_proves_a_weakness_and_a_loss_of_orders_and_fixes_that(repository, stores_image, tmp_path):
    demo = Process(ROOT / "lab/demo", env={"DEMO_RESULTS": str(tmp_path)}).ends(0, timeout=900)

    audit, before, after = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("audit", "failover-before", "failover-after")
    )
    proved = {(each["rule"], each["workload"]) for each in audit["findings"] if each["status"] == "proved"}
    assert proved == {("no-timeout", "checkout")}
    lost = before["scenarios"][0]["writes"]["lost"]
    assert lost > 0 == after["scenarios"][0]["writes"]["lost"]
    assert f"{lost} of" in (tmp_path / "failover-before.md").read_text()
    assert f"from {REGISTRY}/krkn-plugins" in demo.output.partition("workflow of images")[2]
