"""An API server's address and credentials, wherever they came from."""

import json
import ssl
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, Self
from urllib.parse import quote, unquote

import urllib3

from krkn_plugins.base.proxies import proxy_for, with_scheme
from krkn_plugins.base.trust import trust_context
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
    renew: Callable[[str], None] | None = field(default=None, repr=False)
    """For a login that expires. It is given the authorization that was refused."""
    act_as: str | None = None
    act_as_groups: tuple[str, ...] = ()
    act_as_uid: str | None = None
    act_as_extra: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)
    context: str | None = None
    """Its name, if it came from a kubeconfig."""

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

    def token(self) -> str:
        return (self.authorization() or "").removeprefix("Bearer ")

    @property
    def effective_proxy(self) -> str | None:
        return with_scheme(self.proxy) if self.proxy else proxy_for(self.server)

    def headers(self) -> urllib3.HTTPHeaderDict:
        headers = urllib3.HTTPHeaderDict()
        if authorization := self.authorization():
            headers["Authorization"] = authorization
        if self.act_as:
            headers["Impersonate-User"] = self.act_as
        for group in self.act_as_groups:
            headers.add("Impersonate-Group", group)
        if self.act_as_uid:
            headers["Impersonate-Uid"] = self.act_as_uid
        for key, value in ((key, value) for key, values in self.act_as_extra.items() for value in values):
            headers.add(f"Impersonate-Extra-{quote(key, safe='')}", value)
        return headers

    def open_pool(self) -> urllib3.PoolManager:
        server = urllib3.util.parse_url(self.server)
        settings: dict[str, Any] = {"maxsize": CONNECTIONS}
        if server.scheme == "https":
            settings |= {"ssl_context": self.tls_context(), "server_hostname": self.server_name}
            settings["cert_reqs"] = ssl.CERT_REQUIRED if self.verify else ssl.CERT_NONE
        if not (proxy := self.effective_proxy):
            return urllib3.PoolManager(**settings)
        try:
            parts = urllib3.util.parse_url(proxy)
        except ValueError:  # Its message would quote a password.
            parts = urllib3.util.Url()
        login = unquote(parts.auth or "")
        if parts.scheme == "socks5h":
            from urllib3.contrib.socks import SOCKSProxyManager

            user, _, password = login.partition(":")
            return SOCKSProxyManager(proxy, user or None, password or None, **settings)
        if parts.scheme not in ("http", "https"):
            raise InputError(f"the proxy for {self.server} should be HOST:PORT, after http://, https:// or socks5://")
        headers = urllib3.make_headers(proxy_basic_auth=login or None)
        own_trust = trust_context() if parts.scheme == "https" else None
        return urllib3.ProxyManager(proxy, proxy_headers=headers, proxy_ssl_context=own_trust, **settings)

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = trust_context(self.authority.decode("ascii", "ignore") if self.authority else None, self.verify)
            if self.certificate:
                with NamedTemporaryFile(buffering=0) as chain:
                    chain.write(self.certificate + b"\n" + (self.key or b""))
                    context.load_cert_chain(chain.name)
        except ssl.SSLError as error:
            raise InputError(f"a certificate or key for {self.server} is not valid PEM: {error}") from None
        return context

    def as_kubeconfig(self, token_file: str | None = None) -> Json:
        """For this cluster alone. Without a `token_file`, it holds the token as it is now."""
        cluster = {
            "server": self.server,
            "certificate-authority-data": _encoded(self.authority),
            "insecure-skip-tls-verify": not self.verify,
            "tls-server-name": self.server_name,
            "proxy-url": self.proxy,
        }
        user = {
            "token": None if token_file else self.token(),
            "tokenFile": token_file,
            "client-certificate-data": _encoded(self.certificate),
            "client-key-data": _encoded(self.key),
            "as": self.act_as,
            "as-groups": self.act_as_groups,
            "as-uid": self.act_as_uid,
            "as-user-extra": self.act_as_extra,
        }
        return single_context(cluster, user)

    def as_kubeconfig_file(self, token_file: str | None = None) -> bytes:
        """For another process on this machine, which may lack its proxy variables."""
        return json.dumps(replace(self, proxy=self.effective_proxy).as_kubeconfig(token_file)).encode()

    def for_a_pod(self, own_account: bool, token_file: str | None = None) -> bytes:
        """A kubeconfig for a pod on this same cluster: with these credentials, or with its service account's."""
        config = self.as_kubeconfig(token_file)
        cluster = config["clusters"][0]["cluster"]
        if urllib3.util.parse_url(self.server).host in _LOOPBACK:
            cluster = {"server": "https://kubernetes.default.svc", **_certificate_of(cluster)}
        user = {"tokenFile": str(SERVICE_ACCOUNT / "token")} if own_account else config["users"][0]["user"]
        return json.dumps(single_context(cluster, user)).encode()

    def secrets(self) -> list[str]:
        """What another program's output must not pass on."""
        return list(filter(None, (self.token(), _encoded(self.key))))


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


def _encoded(content: bytes | None) -> str | None:
    return b64encode(content).decode() if content else None
