"""An API server's address and credentials, wherever they came from."""

import json
import ssl
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Self
from urllib.parse import unquote
from urllib.request import getproxies_environment, proxy_bypass

import urllib3

from krkn_plugins.model.errors import InputError
from krkn_plugins.model.objects import Json

CONNECTIONS = 32
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@dataclass(frozen=True)
class Connection:
    server: str
    authority: bytes | None = None
    verify: bool = True
    server_name: str | None = None
    proxy: str | None = field(default=None, repr=False)
    certificate: bytes | None = None
    key: bytes | None = field(default=None, repr=False)
    # Asked for every request, since tokens rotate.
    authorization: Callable[[], str | None] = field(default=lambda: None, repr=False)
    act_as: str | None = None
    act_as_groups: tuple[str, ...] = ()

    @classmethod
    def from_configuration(cls, configuration: Any) -> Self:
        """Takes over the `Configuration` of the kubernetes library, which is what krkn-lib holds."""
        paths = (configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file)
        authority, certificate, key = (Path(path).read_bytes() if path else None for path in paths)
        return cls(
            server=configuration.host,
            authority=authority,
            verify=configuration.verify_ssl,
            server_name=configuration.tls_server_name,
            proxy=configuration.proxy,
            certificate=certificate,
            key=key,
            authorization=lambda: configuration.get_api_key_with_prefix("authorization"),
        )

    def headers(self) -> urllib3.HTTPHeaderDict:
        headers = urllib3.HTTPHeaderDict()
        if authorization := self.authorization():
            headers["Authorization"] = authorization
        if self.act_as:
            headers["Impersonate-User"] = self.act_as
        for group in self.act_as_groups:
            headers.add("Impersonate-Group", group)
        return headers

    def open_pool(self) -> urllib3.PoolManager:
        server = urllib3.util.parse_url(self.server)
        settings: dict[str, Any] = {"maxsize": CONNECTIONS}
        if server.scheme == "https":
            settings |= {"ssl_context": self._tls(), "server_hostname": self.server_name}
            settings["cert_reqs"] = ssl.CERT_REQUIRED if self.verify else ssl.CERT_NONE
        proxy = self.proxy or _proxy_from_environment(server)
        if not proxy:
            return urllib3.PoolManager(**settings)
        if not proxy.startswith(("http://", "https://")):
            raise InputError(f"the proxy for {self.server} should start with http:// or https://")
        login = unquote(urllib3.util.parse_url(proxy).auth or "") or None
        return urllib3.ProxyManager(proxy, proxy_headers=urllib3.make_headers(proxy_basic_auth=login), **settings)

    def _tls(self) -> ssl.SSLContext:
        try:
            authority = self.authority.decode("ascii", "ignore") if self.authority else None
            context = ssl.create_default_context(cadata=authority)
            if self.certificate:
                with NamedTemporaryFile(buffering=0) as chain:
                    chain.write(self.certificate + b"\n" + (self.key or b""))
                    context.load_cert_chain(chain.name)
        except ssl.SSLError as error:
            raise InputError(f"a certificate or key for {self.server} is not valid PEM: {error}") from None
        if not self.verify:
            context.check_hostname = False
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        return context

    def as_kubeconfig(self) -> Json:
        """A self-contained kubeconfig for this cluster alone, with the token as it is now."""
        cluster = {
            "server": self.server,
            "certificate-authority-data": _encoded(self.authority),
            "insecure-skip-tls-verify": not self.verify,
            "tls-server-name": self.server_name,
            "proxy-url": self.proxy,
        }
        user = {
            "token": (self.authorization() or "").removeprefix("Bearer "),
            "client-certificate-data": _encoded(self.certificate),
            "client-key-data": _encoded(self.key),
            "as": self.act_as,
            "as-groups": self.act_as_groups,
        }
        return single_context(cluster, user)

    def as_kubeconfig_file(self) -> bytes:
        return json.dumps(self.as_kubeconfig()).encode()

    def for_a_pod(self, own_account: bool) -> bytes:
        """A kubeconfig for a pod on this same cluster: with these credentials, or with its service account's."""
        config = self.as_kubeconfig()
        cluster = config["clusters"][0]["cluster"]
        if urllib3.util.parse_url(self.server).host in _LOOPBACK:
            cluster = {"server": "https://kubernetes.default.svc", **_certificate_of(cluster)}
        user = {"tokenFile": str(SERVICE_ACCOUNT / "token")} if own_account else config["users"][0]["user"]
        return json.dumps(single_context(cluster, user)).encode()

    def secrets(self) -> list[str]:
        """What another program's output must not pass on."""
        return list(filter(None, ((self.authorization() or "").removeprefix("Bearer "), _encoded(self.key))))


def _certificate_of(cluster: Json) -> Json:
    return {key: cluster.get(key) for key in ("certificate-authority-data", "insecure-skip-tls-verify")}


def single_context(cluster: Json, user: Json) -> Json:
    def entry(key: str, settings: Json) -> list[Json]:
        return [{"name": "target", key: {name: value for name, value in settings.items() if value}}]

    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": entry("cluster", cluster),
        "users": entry("user", user),
        "contexts": entry("context", {"cluster": "target", "user": "target"}),
        "current-context": "target",
    }


def _proxy_from_environment(server: urllib3.util.Url) -> str | None:
    # As in kubectl, loopback never goes through a proxy.
    if server.host in _LOOPBACK:
        return None
    proxy = getproxies_environment().get(server.scheme or "")
    return proxy if proxy and not proxy_bypass(server.netloc or "") else None


def _encoded(content: bytes | None) -> str | None:
    return b64encode(content).decode() if content else None
