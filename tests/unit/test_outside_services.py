"""Logins, trust and proxies, against servers on loopback."""

import gc
import json
import ssl
import sys
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from krkn_plugins.base.proxies import proxy_for
from krkn_plugins.base.tasks import in_parallel
from krkn_plugins.cluster.access import connect
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.http_api import HttpApi
from krkn_plugins.cluster.resources import PODS
from krkn_plugins.controller.settings import Settings
from krkn_plugins.controller.workflow_pod import image_for
from krkn_plugins.load.redirects import Request
from krkn_plugins.load.spec import Tls
from krkn_plugins.middleware.support.fetch import fetch
from krkn_plugins.middleware.support.prometheus import Prometheus
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.options import Access, RunOptions
from krkn_plugins.registry.client import RegistryClient
from krkn_plugins.registry.logins import stored_login
from krkn_plugins.registry.reference import Reference
from krkn_plugins.registry.session import RegistrySession
from tests.certificates import issue_chain
from tests.command import eventually
from tests.unit.test_kubeconfig import kubeconfig


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        status, content, *headers = self.server.answer(self)
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("*", "https://api.corp", True),
        ("corp", "https://api.corp", True),
        ("corp", "https://megacorp", False),
        ("*.corp", "https://API.corp:6443", True),
        (".api.corp", "https://api.corp", False),
        ("api.corp:443", "https://api.corp", True),
        ("api.corp:443", "https://api.corp:6443", False),
        ("a, 10.0.0.0/8", "https://10.1.2.3", True),
        ("10.0.0.0/16,2.3", "https://10.1.2.3", False),
        ("fd00::/8", "https://[fd00::1]:6443", True),
        ("[fd00::1]:6443", "https://[fd00::1]:6443", True),
        ("", "https://127.0.0.2", True),
        (",", "https://api.corp", False),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(no_proxy, url, direct):
    assert proxy_for(url, {"https_proxy": "gate:3128", "NO_PROXY": no_proxy}) == (
        None if direct else "http://gate:3128"
    )


PLUGIN = """
import datetime, json, pathlib, sys, time
runs = pathlib.Path("runs")
runs.write_text(text := (runs.read_text() if runs.exists() else "") + "x")
ends = datetime.datetime.fromtimestamp(time.time() + float(sys.argv[1]), datetime.UTC).isoformat()
status = {"token": f"token{len(text)}", "expirationTimestamp": ends}
print(json.dumps({"apiVersion": "v1", "kind": "ExecCredential", "status": status}))
"""


def with_plugin(folder, host, *arguments, command=sys.executable):
    plugin = {"exec": {"apiVersion": "v1", "command": command, "args": list(arguments)}}
    return connect(Access(kubeconfig=str(kubeconfig(folder, "a", plugin, server=f"http://{host}"))), {})


def test_a_plugin_runs_once_for_ten_requests_and_once_more_after_a_refusal(tmp_path, server):
    api, refused = HttpApi(with_plugin(tmp_path, server.host, "-c", PLUGIN, "200")), set()
    server.answer = lambda request: (401 if request.headers["Authorization"] in refused else 200, {"metadata": {}})

    for runs in ("x", "xx"):
        in_parallel(lambda name: api.get(PODS, "shop", name), "abcdefghij", 4)
        assert (tmp_path / "runs").read_text() == runs
        refused.add("Bearer token1")


def test_a_token_is_renewed_before_it_ends(tmp_path, server):
    connection, ends = with_plugin(tmp_path, server.host, "-c", PLUGIN, "6"), time.time() + 6
    eventually(lambda: connection.token() == "token2")
    assert (tmp_path / "runs").stat().st_mtime < ends - 1


def test_a_plugins_failure_is_passed_on(tmp_path, server):
    with pytest.raises(InputError, match="please log in"):
        with_plugin(tmp_path, server.host, "-c", "import sys; sys.exit('please log in')")
    with pytest.raises(InputError, match=r"is it installed here.*containers-and-ci"):
        with_plugin(tmp_path, server.host, command=str(tmp_path / "none"))


def test_a_plugin_gets_its_variables_and_its_cluster(tmp_path):
    program = """
import json, os
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
print(json.dumps(asked | {"status": {"token": os.environ["WHO"] + "@" + asked["spec"]["cluster"]["server"]}}))
"""
    plugin = {"apiVersion": "v1", "command": sys.executable, "args": ["-c", program], "provideClusterInfo": True}
    user = {"exec": plugin | {"env": [{"name": "WHO", "value": "me"}]}}

    assert logged_in(tmp_path, user).token() == "me@http://127.0.0.1:1"


def logged_in(folder, user):
    return connect(Access(kubeconfig=str(kubeconfig(folder, "a", user, server="http://127.0.0.1:1"))), {})


def id_token(seconds):
    claims = json.dumps({"exp": int(time.time()) + seconds}).encode()
    return f"header.{urlsafe_b64encode(claims).decode().rstrip('=')}.signature"


def test_an_oidc_token_is_refreshed_only_once_it_has_expired(tmp_path, server):
    valid, fresh, asked = id_token(1000), id_token(2000), []

    def answer(request):
        asked.append(request.path)
        if request.path == "/.well-known/openid-configuration":
            return 200, {"token_endpoint": f"http://{server.host}/token"}
        sent = (parse_qs(request.body)["refresh_token"], request.headers["Authorization"])
        granted = sent == (["good"], f"Basic {b64encode(b'id:secret').decode()}")
        return (200, {"id_token": fresh}) if granted else (400, {})

    def token_with(stored, refresh_token):
        client = {"idp-issuer-url": f"http://{server.host}/", "client-id": "id", "client-secret": "secret"}
        config = client | {"id-token": stored, "refresh-token": refresh_token}
        return logged_in(tmp_path, {"auth-provider": {"name": "oidc", "config": config}}).token()

    server.answer = answer
    assert (token_with(valid, "good"), asked) == (valid, [])
    assert token_with(id_token(-5), "good") == fresh
    with pytest.raises(InputError, match=r"auth-provider .* answered 400; log in again"):
        token_with(id_token(-5), "revoked")


@pytest.mark.parametrize(("expiry", "token"), [("2999-01-01T00:00:00Z", "stored"), ("2020-01-01T00:00:00Z", "new")])
def test_gcps_auth_provider_runs_its_command_for_an_expired_token(tmp_path, expiry, token):
    answer = {"credential": {"access_token": "new", "token_expiry": "2999-01-01T00:00:00Z"}}
    (tmp_path / "answer").write_text(json.dumps(answer))
    config = {"access-token": "stored", "expiry": expiry, "cmd-path": "cat", "cmd-args": "answer"}

    assert logged_in(tmp_path, {"auth-provider": {"name": "gcp", "config": config}}).token() == token


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_checks_and_registries_trust_an_intermediate_until_it_is_replaced(tmp_path, server, monkeypatch, variable):
    chain, tls = issue_chain(tmp_path / "own"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(chain.leaf)
    server.get_request = lambda: (tls.wrap_socket(server.socket.accept()[0], server_side=True), ("", 0))
    server.answer = lambda _: (200, {})
    monkeypatch.setattr("krkn_plugins.registry.session.is_loopback", lambda _: False)

    def ask_registry():
        return RegistrySession(server.host, False, lambda _: {}).get("chaos", "/v2/", "it").content

    assert fetch(Request("GET", f"https://{server.host}", {}), Tls(ca=chain.intermediate.read_text()), 5).status == 200
    with pytest.raises(ChaosError, match="CERTIFICATE_VERIFY_FAILED"):
        ask_registry()
    monkeypatch.setenv(variable, str(chain.intermediate))
    assert ask_registry() == b"{}"
    chain.intermediate.write_text(issue_chain(tmp_path / "other").intermediate.read_text())
    with pytest.raises(ChaosError, match="CERTIFICATE_VERIFY_FAILED"):
        ask_registry()


def test_the_controller_keeps_no_certificates_for_each_workflow_whose_registry_refuses_it(server):
    server.answer = lambda _: (403, {})
    settings = Settings(RunOptions(repository=f"{server.host}/chaos"), ())

    def trust_stores_after(workflows):
        for _ in range(workflows):
            assert "403" in image_for(None, settings).warning
        return sum(type(each) is ssl.SSLContext for each in gc.get_objects())

    gc.disable()  # The collector does not see their size, and so may not come for hundreds of workflows.
    try:
        assert trust_stores_after(1) == trust_stores_after(5)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "place", ["DOCKER_CONFIG/config.json", "REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR/containers/auth.json"]
)
def test_an_identity_token_of_docker_or_podman_logs_in(tmp_path, server, monkeypatch, place):
    def answer(request):
        if request.path == "/token":
            form = parse_qs(request.body)
            granted = (form["grant_type"], form["refresh_token"]) == (["refresh_token"], ["secret"])
            return (200, {"access_token": "granted"}) if granted else (401, {})
        if request.headers["Authorization"] == "Bearer granted":
            return 200, {"tags": ["killing"]}
        return 401, {}, ("WWW-Authenticate", f'Bearer realm="http://{server.host}/token",service="lab"')

    server.answer, variable = answer, place.partition("/")[0]
    (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / place).write_text(json.dumps({"auths": {server.host: {"identitytoken": "secret"}}}))
    monkeypatch.setenv(variable, str(tmp_path / variable))

    assert RegistryClient().tags(Reference(server.host, "chaos")) == ["killing"]


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX-Slow: ", b"HTTP/1.0 200 OK\r\n\r\n"], ids=["headers", "body"])
@pytest.mark.parametrize("through_a_proxy", [False, True])
def test_a_registry_whose_answer_drips_has_a_deadline(server, monkeypatch, start, through_a_proxy):
    def drip(request):
        with suppress(OSError):
            request.wfile.write(start)
            for _ in range(200):
                time.sleep(0.02)
                request.wfile.write(b" ")

    monkeypatch.setattr(Handler, "do_GET", drip)
    monkeypatch.setattr("krkn_plugins.registry.session.TIMEOUT_SECONDS", 0.2)
    if through_a_proxy:
        monkeypatch.setattr("krkn_plugins.registry.session.proxy_for", lambda _: f"http://{server.host}")

    with pytest.raises(ChaosError, match=r"no answer within 0\.2s"):
        RegistrySession(server.host, True, lambda _: {}).get("chaos", "/v2/", "it")


def test_a_check_finds_its_value_behind_a_server_that_rounds_ranges(server):
    def answer(request):
        asked = SimpleNamespace(**{key: value for key, [value] in parse_qs(urlsplit(request.path).query).items()})
        at = int(asked.end) // int(asked.step) * int(asked.step) if "range" in request.path else int(asked.time)
        return 200, {
            "status": "success",
            "data": {"resultType": "vector", "result": [{"metric": {}, "value": [at, at]}]},
        }

    server.answer = answer
    assert [each.value for each in Prometheus(f"http://{server.host}", None, Tls(), 5).at("up", 1234)] == [1234]


def test_podmans_login_for_the_closest_path_is_taken(tmp_path, monkeypatch):
    names = ("registry.test/other", "registry.test", "registry.test/team")
    for variable, text in (
        ("XDG_RUNTIME_DIR", ""),
        ("XDG_CONFIG_HOME", json.dumps({"auths": {each: {"identitytoken": each} for each in names}})),
    ):
        (tmp_path / variable / "containers").mkdir(parents=True)
        (tmp_path / variable / "containers/auth.json").write_text(text)
        monkeypatch.setenv(variable, str(tmp_path / variable))

    found = [stored_login("registry.test", repository=each)["identitytoken"] for each in ("team/chaos", "teams")]

    assert found == ["registry.test/team", "registry.test"]


def test_a_step_in_a_container_gets_the_proxy_and_the_whole_identity(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    connection = Connection("https://api.test", act_as="sre", act_as_uid="7", act_as_extra={"a.test/scopes": ["read"]})

    config = json.loads(connection.as_kubeconfig_file())

    assert config["clusters"][0]["cluster"]["proxy-url"] == "http://proxy.test:3128"
    assert config["users"][0]["user"]["as-user-extra"] == {"a.test/scopes": ["read"]}
    assert [connection.headers()[f"Impersonate-{each}"] for each in ("Uid", "Extra-a.test%2Fscopes")] == ["7", "read"]
