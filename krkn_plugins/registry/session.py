"""Requests to one registry: its login, its deadline, and its errors as one line."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import requests
from docker import auth
from docker.errors import DockerException
from requests.adapters import HTTPAdapter
from urllib3 import make_headers
from urllib3.exceptions import HTTPError

from krkn_plugins.model.errors import ChaosError, Unreachable
from krkn_plugins.model.objects import Json
from krkn_plugins.registry.reference import DEFAULT_REGISTRY, is_loopback

CONNECTIONS = 100
TIMEOUT_SECONDS = 10
MAX_ANSWER_BYTES = 8 * 2**20


class NotInRegistry(ChaosError):
    pass


@dataclass(frozen=True)
class Answer:
    content: bytes
    next_page: str | None

    def json(self, what: str) -> Json:
        with suppress(ValueError, RecursionError):
            if isinstance(parsed := json.loads(self.content), dict):
                return parsed
        raise ChaosError(f"cannot read {what}: the registry's answer is not a JSON object")


class RegistrySession:
    """`requests` drops the Authorization header when a redirect leads to another host."""

    def __init__(self, registry: str, plain_http: bool, docker_config: Json | None = None) -> None:
        self._registry = registry
        self._docker_config = docker_config
        insecure = plain_http or is_loopback(registry)
        host = f"registry-1.{registry}" if registry == DEFAULT_REGISTRY else registry
        self._root = f"{'http' if insecure else 'https'}://{host}"
        self._http = requests.Session()
        self._http.mount(self._root, HTTPAdapter(pool_maxsize=CONNECTIONS))
        self._authorization: dict[str, dict[str, str]] = {}

    def get(self, repository: str, path: str, what: str, accept: str = "*/*") -> Answer:
        def ask() -> requests.Response:
            headers = {"Accept": accept, **self._authorization.get(repository, {})}
            return self._http.get(self._root + path, headers=headers, timeout=TIMEOUT_SECONDS, stream=True)

        try:
            response = ask()
            if response.status_code == 401 and not response.history:
                self._authorization[repository] = self._log_in(response.headers.get("WWW-Authenticate", ""), repository)
                response.close()
                response = ask()
            return _read(response)
        except (requests.RequestException, HTTPError, ValueError) as error:
            reason = f"no answer within {TIMEOUT_SECONDS}s" if isinstance(error, requests.Timeout) else _cause(error)
            hint = "; for a registry with no TLS, give --plain-http" if "WRONG_VERSION_NUMBER" in reason else ""
            raise Unreachable(f"cannot read {what}: {self._root} failed: {reason}{hint}") from None
        except _Refused as refusal:
            failure = NotInRegistry if str(refusal).startswith("404") else ChaosError
            raise failure(f"cannot read {what}: {refusal}") from None

    def _log_in(self, challenge: str, repository: str) -> dict[str, str]:
        scheme, _, parameters = challenge.partition(" ")
        login = self._login()
        if scheme.lower() != "bearer":
            if not login:
                raise _Refused(f"401: it needs a login; run `docker login {self._registry}`")
            return login
        settings = requests.utils.parse_dict_header(parameters)
        realm = settings.get("realm") or ""
        if urlsplit(realm).scheme not in ("https", urlsplit(self._root).scheme):
            raise _Refused("it asks for the login to be sent without TLS")
        query = {"service": settings.get("service"), "scope": f"repository:{repository}:pull"}
        answer = _read(self._http.get(realm, params=query, headers=login, timeout=TIMEOUT_SECONDS, stream=True))
        granted = answer.json(f"a token for {repository}")
        token = str(granted.get("token") or granted.get("access_token"))
        if not (token.isascii() and token.isprintable()):
            raise _Refused("its token is not one that a header can carry")
        return {"Authorization": f"Bearer {token}"}

    def _login(self) -> dict[str, str]:
        """As a header, from the given Docker config, or else the user's own, credential helpers included."""
        try:
            for config in ([self._docker_config] if self._docker_config else []) + [None]:
                stored = auth.load_config(config_dict=config).resolve_authconfig(self._registry) or {}
                entry = {key.lower(): value for key, value in stored.items()}
                if entry.get("username") and entry.get("password"):
                    return make_headers(
                        basic_auth=f"{entry['username']}:{entry['password']}", basic_auth_encoding="utf-8"
                    )
        except (DockerException, ValueError):
            raise _Refused(f"Docker's stored login for {self._registry} cannot be read") from None
        return {}


class _Refused(Exception):
    pass


_REFUSALS: Mapping[int, str] = {
    401: "the login is missing or wrong; run `docker login`",
    403: "the login may not read it",
    404: "the registry does not have it",
}


def _read(response: requests.Response) -> Answer:
    with response:
        if response.status_code != 200:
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
