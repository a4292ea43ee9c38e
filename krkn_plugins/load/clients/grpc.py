"""An operation is one unary call: the health check, or the method in the URL's path."""

import re
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from uuid import uuid4

from krkn_plugins.load.client import Client, LoadSpec, Reply
from krkn_plugins.load.journey.requests import Headers, UnfitValue
from krkn_plugins.load.journey.templates import ID
from krkn_plugins.load.spec import revealed_headers
from krkn_plugins.model.errors import InputError
from krkn_plugins.runtime.secret_values import reveal

if TYPE_CHECKING:
    from krkn_plugins.load.grpc_calls import Calls


class GrpcClient(Client):
    schemes = ("grpc", "grpcs")
    operation = "gRPC"
    takes = frozenset({"variables", "headers"})
    library = "grpc"

    def __init__(self, url: str, spec: LoadSpec) -> None:
        super().__init__(url, spec)
        self._literal, self._headers = revealed_headers(spec.requests.headers), Headers(spec.headers)
        self._variables = {name: reveal(each) for name, each in spec.values.items()}
        self._calls: Calls | None = None
        try:
            names = dict(self._metadata())
        except UnfitValue as error:
            raise InputError(f"load.headers: {error}") from None
        if any(not re.fullmatch(r"[-_.a-z0-9]+", each) or each.endswith("-bin") for each in names):
            raise InputError("load.headers: gRPC takes only names of letters, digits, -, _ and dots, with no -bin")
        if not all(each.isascii() for each in names.values()):
            raise InputError("load.headers: gRPC takes only ASCII in a value")
        if spec.ca:
            spec.tls_context()

    @classmethod
    def why_unfit(cls, url: str, spec: LoadSpec) -> str | None:
        parts = urlsplit(url)
        if not parts.port or parts.username or parts.query or not re.fullmatch(r"(/[\w.]+(/\w+)?)?/?", parts.path):
            return "should be grpc://HOST:PORT, or that with a method's path such as /shop.Cart/Get"
        if spec.requests.model_fields_set & {"method", "content_type"}:
            return "a gRPC load takes no method or contentType"
        if spec.requests.body and "/" not in parts.path.strip("/"):
            return "should end with a method's path such as /shop.Cart/Get, since the health check takes no body"
        if spec.skip_tls_verify:
            return "gRPC always verifies a certificate; give its `ca` in place of skipTlsVerify"
        return None

    async def open(self) -> None:
        from krkn_plugins.load.grpc_calls import Calls

        self._calls = Calls(self.url, reveal(self.spec.ca) if self.spec.ca else None, self.spec.fresh_share)
        await self._calls.prepare(
            reveal(self.spec.requests.body) if self.spec.requests.body else "{}", self._metadata()
        )

    async def invoke(self, user: int) -> Reply:
        assert self._calls
        return await self._calls.make(user, self._metadata())

    async def close(self) -> None:
        if self._calls:
            await self._calls.close()

    def _metadata(self) -> list[tuple[str, str]]:
        headers = self._headers.over(self._literal, self._variables | {ID: str(uuid4())})
        return [(name.lower(), value) for name, value in headers.items()]
