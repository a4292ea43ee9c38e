"""Requests to one registry: its login, its deadline, and its errors as one line."""

import json
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import make_headers
from urllib3.exceptions import HTTPError, ReadTimeoutError

from krkn_plugins.base.proxies import proxy_for
from krkn_plugins.base.trust import trust_context
from krkn_plugins.cluster.http_deadline import answered_within, with_deadlines
from krkn_plugins.model.errors import ChaosError, LoginNeeded, NotInRegistry, Unreachable
from krkn_plugins.model.objects import Json
from krkn_plugins.registry.reference import DEFAULT_REGISTRY, is_loopback

CONNECTIONS = 100
TIMEOUT_SECONDS = 10
MAX_ANSWER_BYTES = 8 * 2**20
_REFUSALS = {
    401: (LoginNeeded, "the login is missing or wrong; run `docker login`"),
    403: (LoginNeeded, "the login has no right to it"),
    404: (NotInRegistry, "the registry does not have it"),
}


@dataclass(frozen=True)
class Answer:
    content: bytes
    next_page: str | None

    def json(self, what: str) -> Json:
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(self.content), dict):
                return parsed
        raise ChaosError(f"cannot read {what}: the registry's answer is not a JSON object")


@lru_cache(maxsize=1)
def _system_trust(_files_and_times: tuple[tuple[Path, float], ...]) -> ssl.SSLContext:
    """Shared, since each takes a megabyte, and the controller has a new session for each workflow."""
    return trust_context()


class _Adapter(HTTPAdapter):
    """Its pools have deadlines, and trust the system's authorities too. `requests` would trust only its own list."""

    def __init__(self) -> None:
        super().__init__(pool_maxsize=CONNECTIONS)
        with_deadlines(self.poolmanager)

    def proxy_manager_for(self, proxy: str, **settings: Any) -> Any:
        return with_deadlines(super().proxy_manager_for(proxy, **settings))

    def build_connection_pool_key_attributes(self, *arguments: Any, **settings: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **settings)
        # A mounted file of authorities can change while the controller runs.
        system = ssl.get_default_verify_paths()
        names = (system.cafile, system.capath, pool.get("ca_certs"), pool.get("ca_cert_dir"))
        paths = [Path(each) for each in names if each]
        times = tuple((each, each.stat().st_ctime) for each in paths if each.exists())
        return host, {**pool, "ssl_context": _system_trust(times)}


class RegistrySession:
    """`requests` drops the Authorization header when a redirect leads to another host."""

    def __init__(self, registry: str, plain_http: bool, find_login: Callable[[str], Mapping[str, str]]) -> None:
        self._registry = registry
        self._find_login = find_login
        insecure = plain_http or is_loopback(registry)
        host = f"registry-1.{registry}" if registry == DEFAULT_REGISTRY else registry
        self._root = f"{'http' if insecure else 'https'}://{host}"
        self._http = requests.Session()
        for scheme in ("http://", "https://"):
            self._http.mount(scheme, _Adapter())
        self._authorization: dict[str, dict[str, str]] = {}

    def get(self, repository: str, path: str, what: str, accept: str | None = "*/*") -> Answer:
        return self._ask("GET", f"{repository}:pull", path, f"read {what}", {"Accept": accept})

    def put(self, repository: str, path: str, what: str, content: bytes, media_type: str) -> None:
        self._ask("PUT", f"{repository}:pull,push", path, f"push {what}", {"Content-Type": media_type}, content)

    def _ask(
        self, method: str, scope: str, path: str, doing: str, headers: Json, content: bytes | None = None
    ) -> Answer:
        def ask() -> requests.Response:
            return self._send(method, self._root + path, headers | self._authorization.get(scope, {}), data=content)

        try:
            response = ask()
            if response.status_code == 401 and not response.history:
                challenge = response.headers.get("WWW-Authenticate", "")
                self._authorization[scope] = self._log_in(challenge, scope, doing)
                response.close()
                response = ask()
            return _read(response, doing)
        except (requests.RequestException, HTTPError, ValueError) as error:
            timed_out = isinstance(error, requests.Timeout | ReadTimeoutError)
            reason = f"no answer within {TIMEOUT_SECONDS}s" if timed_out else _cause(error)
            hint = "; for a registry with no TLS, give --plain-http" if "WRONG_VERSION_NUMBER" in reason else ""
            raise Unreachable(f"cannot {doing}: {self._root} failed: {reason}{hint}") from None

    def _send(self, method: str, url: str, headers: Json, **settings: Any) -> requests.Response:
        parts, proxy = urlsplit(url), proxy_for(url)
        proxies = {parts.scheme: proxy} if proxy else {"no_proxy": parts.hostname or ""}
        with answered_within(TIMEOUT_SECONDS):
            return self._http.request(
                method, url, headers=headers, proxies=proxies, timeout=TIMEOUT_SECONDS, stream=True, **settings
            )

    def _log_in(self, challenge: str, scope: str, doing: str) -> dict[str, str]:
        scheme, _, parameters = challenge.partition(" ")
        login, basic = self._find_login(self._registry), dict[str, str]()
        if "password" in login:
            basic = make_headers(basic_auth=f"{login['username']}:{login['password']}", basic_auth_encoding="utf-8")
        if scheme.lower() != "bearer":
            if not basic:
                raise LoginNeeded(f"cannot {doing}: 401: it needs a login; run `docker login {self._registry}`")
            return basic
        settings = requests.utils.parse_dict_header(parameters)
        realm = settings.get("realm") or ""
        if urlsplit(realm).scheme not in ("https", urlsplit(self._root).scheme):
            raise ChaosError(f"cannot {doing}: it asks for the login to be sent without TLS")
        query = {"service": settings.get("service"), "scope": f"repository:{scope}"}
        if refresh_token := login.get("identitytoken"):
            form = query | {"grant_type": "refresh_token", "refresh_token": refresh_token, "client_id": "krkn-plugins"}
            response = self._send("POST", realm, {}, data=form, allow_redirects=False)
        else:
            response = self._send("GET", realm, basic, params=query)
        granted = _read(response, doing).json(f"a token for {scope}")
        token = str(granted.get("token") or granted.get("access_token"))
        if not (token.isascii() and token.isprintable()):
            raise ChaosError(f"cannot {doing}: its token is not one that a header can carry")
        return {"Authorization": f"Bearer {token}"}


def _read(response: requests.Response, doing: str) -> Answer:
    with response, answered_within(TIMEOUT_SECONDS):
        if response.status_code not in (200, 201):
            failure, why = _REFUSALS.get(response.status_code, (ChaosError, response.reason))
            raise failure(f"cannot {doing}: {response.status_code}: {why}")
        content = bytearray()
        while chunk := response.raw.read1(2**16, decode_content=True):
            content += chunk
            if len(content) > MAX_ANSWER_BYTES:
                limit = f"{MAX_ANSWER_BYTES // 2**20} MiB"
                raise ChaosError(f"cannot {doing}: its answer is larger than the limit of {limit}")
        return Answer(bytes(content), response.links.get("next", {}).get("url"))


def _cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return str(error)
