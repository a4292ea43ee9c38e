"""Requests to one registry: its login, its deadline, and its errors as one line."""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter
from urllib3 import make_headers
from urllib3.exceptions import HTTPError

from krkn_plugins.base.proxies import proxy_for
from krkn_plugins.base.trust import trust_context
from krkn_plugins.model.errors import ChaosError, LoginNeeded, NotInRegistry, Unreachable
from krkn_plugins.model.objects import Json
from krkn_plugins.registry.reference import DEFAULT_REGISTRY, is_loopback

CONNECTIONS = 100
TIMEOUT_SECONDS = 10
MAX_ANSWER_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Answer:
    content: bytes
    next_page: str | None

    def json(self, what: str) -> Json:
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(self.content), dict):
                return parsed
        raise ChaosError(f"cannot read {what}: the registry's answer is not a JSON object")


class _Adapter(HTTPAdapter):
    """`requests` would trust only its own list of authorities. It adds that list to the system's here."""

    def __init__(self) -> None:
        self._trust = trust_context()
        super().__init__(pool_maxsize=CONNECTIONS)

    def build_connection_pool_key_attributes(self, *arguments: Any, **settings: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*arguments, **settings)
        return host, {**pool, "ssl_context": self._trust}


class RegistrySession:
    """`requests` drops the Authorization header when a redirect leads to another host."""

    def __init__(self, registry: str, plain_http: bool, find_login: Callable[[str], Mapping[str, str]]) -> None:
        self._registry = registry
        self._find_login = find_login
        insecure = plain_http or is_loopback(registry)
        host = f"registry-1.{registry}" if registry == DEFAULT_REGISTRY else registry
        self._root = f"{'http' if insecure else 'https'}://{host}"
        self._http = requests.Session()
        self._http.mount("http://", HTTPAdapter(pool_maxsize=CONNECTIONS))
        self._http.mount("https://", _Adapter())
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
                self._authorization[scope] = self._log_in(response.headers.get("WWW-Authenticate", ""), scope)
                response.close()
                response = ask()
            return _read(response)
        except (requests.RequestException, HTTPError, ValueError) as error:
            reason = f"no answer within {TIMEOUT_SECONDS}s" if isinstance(error, requests.Timeout) else _cause(error)
            hint = "; for a registry with no TLS, give --plain-http" if "WRONG_VERSION_NUMBER" in reason else ""
            raise Unreachable(f"cannot {doing}: {self._root} failed: {reason}{hint}") from None
        except _Refused as refusal:
            failure = {"401": LoginNeeded, "403": LoginNeeded, "404": NotInRegistry}.get(str(refusal)[:3], ChaosError)
            raise failure(f"cannot {doing}: {refusal}") from None

    def _send(self, method: str, url: str, headers: Json, **settings: Any) -> requests.Response:
        parts, proxy = urlsplit(url), proxy_for(url)
        proxies = {parts.scheme: proxy} if proxy else {"no_proxy": parts.hostname or ""}
        return self._http.request(
            method, url, headers=headers, proxies=proxies, timeout=TIMEOUT_SECONDS, stream=True, **settings
        )

    def _log_in(self, challenge: str, scope: str) -> dict[str, str]:
        scheme, _, parameters = challenge.partition(" ")
        login, basic = self._find_login(self._registry), dict[str, str]()
        if "password" in login:
            basic = make_headers(basic_auth=f"{login['username']}:{login['password']}", basic_auth_encoding="utf-8")
        if scheme.lower() != "bearer":
            if not basic:
                raise _Refused(f"401: it needs a login; run `docker login {self._registry}`")
            return basic
        settings = requests.utils.parse_dict_header(parameters)
        realm = settings.get("realm") or ""
        if urlsplit(realm).scheme not in ("https", urlsplit(self._root).scheme):
            raise _Refused("it asks for the login to be sent without TLS")
        query = {"service": settings.get("service"), "scope": f"repository:{scope}"}
        if refresh_token := login.get("identitytoken"):
            form = query | {"grant_type": "refresh_token", "refresh_token": refresh_token, "client_id": "krkn-plugins"}
            response = self._send("POST", realm, {}, data=form, allow_redirects=False)
        else:
            response = self._send("GET", realm, basic, params=query)
        granted = _read(response).json(f"a token for {scope}")
        token = str(granted.get("token") or granted.get("access_token"))
        if not (token.isascii() and token.isprintable()):
            raise _Refused("its token is not one that a header can carry")
        return {"Authorization": f"Bearer {token}"}


class _Refused(Exception):
    pass


_REFUSALS: Mapping[int, str] = {
    401: "the login is missing or wrong; run `docker login`",
    403: "the login has no right to it",
    404: "the registry does not have it",
}


def _read(response: requests.Response) -> Answer:
    with response:
        if response.status_code not in (200, 201):
            raise _Refused(f"{response.status_code}: {_REFUSALS.get(response.status_code, response.reason)}")
        deadline, content = time.monotonic() + TIMEOUT_SECONDS, bytearray()
        while chunk := response.raw.read1(2**16, decode_content=True):
            content += chunk
            if len(content) > MAX_ANSWER_BYTES:
                raise _Refused(f"its answer is larger than the limit of {MAX_ANSWER_BYTES // 2**20} MiB")
            if time.monotonic() > deadline:
                raise _Refused(f"its answer did not end within {TIMEOUT_SECONDS}s")
        return Answer(bytes(content), response.links.get("next", {}).get("url"))


def _cause(error: BaseException) -> str:
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return str(error)
