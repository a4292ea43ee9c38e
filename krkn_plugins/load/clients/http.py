"""An operation is one request, or a journey of several."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from krkn_plugins.load.client import Client, LoadSpec, Reply
from krkn_plugins.load.http_connections import HttpConnections
from krkn_plugins.load.redirects import Request
from krkn_plugins.load.spec import revealed_headers
from krkn_plugins.load.writes.ids import Tally
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.secret import Secret
from krkn_plugins.runtime.secret_values import reveal


class HttpClient(Client):
    schemes = ("http", "https")
    takes = frozenset({"variables", "headers", "login", "steps", "writes"})

    def __init__(self, url: str, spec: LoadSpec) -> None:
        super().__init__(url, spec)
        requests, headers = spec.requests, dict(spec.requests.headers)
        named = {each.lower() for each in (*headers, *spec.headers)}
        if urlsplit(url).username and "authorization" in named:
            raise InputError("load: there is a login in the URL and an Authorization header; keep one")
        body = reveal(requests.body).encode(errors="replace") if requests.body else b""
        if (body or requests.content_type) and "content-type" not in named:
            headers["Content-Type"] = Secret("text", requests.content_type or "application/json")
        self.operation = spec.http_operation
        self._request = Request(requests.method, url, revealed_headers(headers), body or None)
        self._journey = None
        if spec.is_a_journey:
            from krkn_plugins.load.journey.users import Journey

            self._journey = Journey(spec, self._request)
        self._connections = self._journey.connections if self._journey else HttpConnections(spec, [url], False)

    @classmethod
    def why_unfit(cls, url: str, spec: LoadSpec) -> str | None:
        if spec.steps and set("?#") & set(url):
            return "should have no query, since the path of each step follows it"
        if spec.writes and not spec.steps:
            return "`writes` needs `steps`, of which one sends {{id}}"
        return None

    async def read_back(self, tally: Tally, markers: Sequence[str], writes: int) -> str:
        assert self._journey
        await self._journey.read_back(tally, markers, writes)
        return ""

    async def close(self) -> None:
        await self._connections.close()

    async def invoke(self, user: int) -> Reply:
        if self._journey:
            return await self._journey.make(user, self.writes)
        return (await self._connections.exchange(user, self._request)).reply
