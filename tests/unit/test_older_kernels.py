"""The injector's network effects, with stand-ins for what their tools say on older kernels."""

import pytest

from krkn_plugins.faults.in_pod.traffic import kubelet_probes
from krkn_plugins.injector.effect import TOOL_ENVIRONMENT, EffectError
from krkn_plugins.injector.effects import shaping
from krkn_plugins.injector.effects.dns import Dns
from krkn_plugins.injector.effects.filters import Partition
from krkn_plugins.injector.protocol import VERSION, InjectorRequest
from tests.unit.test_injector import needs_linux

pytestmark = needs_linux
# Before Linux 5.16, a rule cannot reach the inner header.
OLD_NFT = """
    rules=$(cat)
    case $rules in *@ih*) echo 'Error: Could not process rule: Operation not supported' >&2; exit 1 ;; esac
    echo "$rules" > "${0%/*}/loaded"
"""


@pytest.fixture
def tools(tmp_path, monkeypatch):
    def install(**scripts):
        for name, script in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
            (tmp_path / name).chmod(0o755)

    monkeypatch.setitem(TOOL_ENVIRONMENT, "PATH", str(tmp_path))
    install(nft=OLD_NFT, ip="""echo '[{"ifname": "eth0", "mtu": 1500}]'""")
    return install


def made(effect, **settings):
    return effect(InjectorRequest(VERSION, effect.action, "test", 60, 0, settings))


@pytest.mark.parametrize(
    "said",
    [
        "Error: Specified qdisc kind is unknown.",
        "Error: Specified qdisc not found.",
        "RTNETLINK answers: No such file or directory",
    ],
)
def test_each_way_to_say_that_netem_is_missing_leads_to_the_delay_line(tools, monkeypatch, said):
    tools(tc=f"""case "$*" in -json*) echo '[]' ;; *netem*) echo '{said}' >&2; exit 2 ;; esac""")
    monkeypatch.setattr(shaping.DelayLine, "open", lambda *_: None)

    assert made(shaping.Delay, latency=1, jitter=0, correlation=0).place() == "delay line"


@pytest.mark.parametrize("error", ["servfail", "refused"])
def test_a_dns_error_that_the_kernel_cannot_write_is_a_drop_with_a_warning(tools, tmp_path, error):
    effect = made(Dns, domains=[], error=error)

    effect.place()

    assert "chain act_in {\ndrop\n" in (tmp_path / "loaded").read_text()
    assert f"{error} needs Linux 5.16, so the answers are dropped" in effect.warning


def test_a_timeout_does_not_stand_in_for_a_missing_name(tools):
    with pytest.raises(EffectError, match=r"nxdomain needs Linux 5\.16"):
        made(Dns, domains=[], error="nxdomain").place()


def test_calls_only_spares_the_node_on_every_probed_port(tools, tmp_path):
    container = {
        "name": "app",
        "ports": [{"name": "ready", "containerPort": 2}],
        "livenessProbe": {"tcpSocket": {"port": 1}},
        "readinessProbe": {"httpGet": {"port": "ready"}},
        "startupProbe": {"grpc": {"port": 3}},
    }
    probes = kubelet_probes({"spec": {"containers": [container]}, "status": {"hostIPs": [{"ip": "192.0.2.1"}]}})

    made(Partition, callsOnly=True, direction="ingress", probes=probes).place()

    spared = [line for line in (tmp_path / "loaded").read_text().splitlines() if "192.0.2.1" in line]
    assert spared == [f"ip saddr 192.0.2.1 tcp dport {port} accept" for port in (1, 2, 3)]
