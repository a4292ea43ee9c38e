"""A file that names a kubeconfig sends nothing to another cluster, however it is run."""

import json
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

import krkn_plugins as api
from krkn_plugins.cluster.connection import Connection, single_context
from krkn_plugins.launch.named_cluster import refuse_other_cluster
from krkn_plugins.model.errors import InputError
from krkn_plugins.plugin.image_run import run_image
from tests.command import krkn_plugins
from tests.memory.other_tools import kill_pods
from tests.unit.loading import load

REFUSED = "this run is aimed at another"


@pytest.fixture
def prod(tmp_path, monkeypatch):
    """The cluster in use, which lists the requests that it gets."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            server.requests.append(self.path)
            self.send_error(403)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("KUBECONFIG", kubeconfig(tmp_path / "prod", server=address))
        kubeconfig(tmp_path / "staging", server=f"{address}/staging")
        yield server
        server.shutdown()


def kubeconfig(path, user=None, **cluster):
    path.write_text(json.dumps(single_context(cluster, user or {})))
    return str(path)


def config_for(folder, path, scenario=None):
    (folder / "kill.yml").write_text(json.dumps(scenario or kill_pods()))
    kraken = {"kubeconfig_path": path, "chaos_scenarios": [{"pod_disruption_scenarios": ["kill.yml"]}]}
    (folder / "config.yaml").write_text(json.dumps({"kraken": kraken}))
    return folder / "config.yaml"


@pytest.mark.parametrize("command", ["run", "plan"])
def test_a_config_for_another_cluster_is_refused(prod, tmp_path, command):
    output = krkn_plugins(command, config_for(tmp_path, "staging")).ends(2).output
    assert ("config.yaml:1: kraken.kubeconfig_path: " in output, REFUSED in output, prod.requests) == (True, True, [])


def test_a_config_for_the_cluster_in_use_goes_ahead(prod, tmp_path):
    krkn_plugins("plan", config_for(tmp_path, "staging"), "--kubeconfig", "staging").ends(1)
    assert {each.split("/")[1] for each in prod.requests} == {"staging"}


@pytest.mark.parametrize("scenario", [kill_pods(), kill_pods() * 2])
def test_what_convert_prints_is_refused_too(prod, tmp_path, scenario):
    printed = krkn_plugins("convert", config_for(tmp_path, "staging", scenario)).ends(0).output
    (tmp_path / "ours.yaml").write_text(printed)
    with pytest.raises(InputError, match=REFUSED):
        api.run("ours.yaml")
    assert prod.requests == []


@pytest.mark.parametrize("kind", ["Killing", "ChaosWorkflow"])
def test_an_image_refuses_a_scenario_for_another_cluster(prod, tmp_path, caplog, monkeypatch, kind):
    monkeypatch.setattr("krkn_plugins.plugin.image_run.log_to_stderr", lambda **_: None)
    document = b64encode(json.dumps(kill_pods(kubeconfig_path="staging")).encode()).decode()
    variables = {"KRKN_PLUGINS_KIND": kind, "DOCUMENT": document, "KUBECONFIG": str(tmp_path / "prod")}
    assert (run_image(variables, lambda: None), REFUSED in caplog.text, prod.requests) == (2, True, [])


def test_a_workflow_is_refused_for_the_sake_of_one_step(prod, tmp_path):
    template = {"name": "kill", "type": "experiment", "experimentRef": {"name": "krkn"}}
    workflow = {
        "kind": "ChaosWorkflow",
        "metadata": {"name": "a", "namespace": "shop"},
        "spec": {"templates": [template]},
    }
    (tmp_path / "workflow.yaml").write_text(json.dumps(workflow))
    with pytest.raises(InputError, match=REFUSED):
        api.run("workflow.yaml", config_for(tmp_path, "staging"))
    assert prod.requests == []


def test_a_config_and_its_scenario_may_not_name_two_files(tmp_path):
    config = config_for(tmp_path, "prod", kill_pods(kubeconfig_path="staging"))
    assert "config.kubeconfig_path is staging; keep one" in krkn_plugins("validate", config).ends(2).output


@pytest.mark.parametrize(
    "document",
    [
        {"application_outage": {"namespace": "shop", "kubeconfig_path": "staging"}},
        {"pvc_scenario": {"namespace": "shop", "pvc_name": "data", "kubeconfig_path": "staging"}},
        {"scenarios": [{"namespace": "shop", "label_selector": "a=b", "kubeconfig_path": "staging"}]},
        [{"id": "pod_network_outage", "config": {"namespace": "shop", "pod_name": "a", "kubeconfig_path": "staging"}}],
    ],
)
def test_every_scenario_keeps_its_kubeconfig(document):
    assert [path for path, _ in load(yaml.safe_dump(document)).kubeconfigs] == ["staging"]


def check(path, **in_use):
    refuse_other_cluster(load(json.dumps(kill_pods(kubeconfig_path=path))), Connection("https://a.invalid", **in_use))


def test_clusters_behind_one_address_are_told_apart_and_no_login_is_run(tmp_path):
    user = {"exec": {"command": "touch", "args": [str(tmp_path / "ran")]}}
    cluster = {"server": "https://a.invalid", "certificate-authority-data": b64encode(b"one").decode()}
    path = kubeconfig(tmp_path / "named", user, **cluster)

    check(path, authority=b"one\n")

    for other in ({"authority": b"two"}, {"server_name": "b.invalid"}, {"proxy": "http://gateway.invalid:1"}):
        with pytest.raises(InputError, match=REFUSED):
            check(path, **other)
    assert not (tmp_path / "ran").exists()


def test_only_the_usual_path_may_be_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    check("~/.kube/config")
    for path in ("~/.kube/staging", str(tmp_path), "~nobody-here/config", "/" + "x" * 252):
        with pytest.raises(InputError, match="there is no kubeconfig to read"):
            check(path)
    (tmp_path / ".kube").mkdir()
    kubeconfig(tmp_path / ".kube/config", server="https://b.invalid")
    with pytest.raises(InputError, match=REFUSED):
        check("~/.kube/config")
