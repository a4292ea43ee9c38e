"""Krkn's network scenarios, seen from the pods."""

import json
import signal

from tests.command import eventually
from tests.lab.echo import Echo


def test_an_outage_with_other_ports_each_way_cuts_both_ways_at_once(space, repository):
    echo, other = Echo(space, repository), Echo(space, repository, "other")
    config = {"namespace": space.name, "pod_name": "echo", "ingress_ports": [7000], "egress_ports": [7000, 9]}
    (file := space.folder / "outage.json").write_text(json.dumps([{"id": "pod_network_outage", "config": config}]))

    def open_ways():
        return other.reaches(echo.address), echo.reaches(other.address)

    assert open_ways() == (True, True)
    run = space.command("run", file, "--repository", repository)
    eventually(lambda: run.output.count(" Pod ") > 1 and open_ways() == (False, False), 110)
    run.signal(signal.SIGTERM).ends(1)
    assert open_ways() == (True, True)
