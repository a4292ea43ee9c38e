"""An operation appends to a list of the run's own. The URL may be that of a server, or of its Sentinels."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, ClassVar

from krkn_plugins.load.writes.store import Refused, Store, Unconfirmed
from krkn_plugins.runtime.secret_values import reveal

_REFUSALS = ("READONLY", "NOREPLICAS", "NOPERM", "OOM", "LOADING", "MASTERDOWN", "MISCONF", "MOVED")
_PAGE = 10_000


class RedisClient(Store[Any]):
    schemes = ("redis", "rediss", "valkey", "valkeys")
    operation, scratch, library, default_port = "RPUSH", "key", "redis", 6379
    options: ClassVar[dict[str, str]] = {"master": ".+", "sentinelPassword": ".+", "wait": "[0-9]+"}

    async def connect(self) -> Any:
        first = await self._open(self.host, self.port, self.given.get("sentinelPassword", self.password))
        try:
            if b"_mode:sentinel" not in await self._ask_if_allowed(first, "INFO", "server"):
                return await self._select(first)
            host, port = await self._primary_by(first)
        except BaseException:
            await self.disconnect(first)
            raise
        await self.disconnect(first)
        return await self._select(await self._open(host.decode(), int(port), self.password))

    async def disconnect(self, connection: Any) -> None:
        await connection.disconnect(nowait=True)

    async def create(self, connection: Any, name: str) -> None:
        """Its first write makes it."""

    async def write(self, connection: Any, name: str, text: str) -> None:
        await self._ask(connection, "RPUSH", name, text)
        if replicas := int(self.given.get("wait", 0)):
            await connection.send_command("WAIT", replicas, round(self.spec.request_timeout * 500))
            if await connection.read_response() < replicas:
                raise Unconfirmed("too few replicas had it")

    async def read(self, connection: Any, name: str) -> AsyncIterator[str]:
        if b"role:slave" in await self._ask_if_allowed(connection, "INFO", "replication"):
            raise Unconfirmed("a replica answered")
        for start in range(0, await self._ask(connection, "LLEN", name), _PAGE):
            for each in await self._ask(connection, "LRANGE", name, start, start + _PAGE - 1):
                yield each.decode(errors="replace")

    async def remove(self, connection: Any, name: str) -> None:
        await self._ask(connection, "UNLINK", name)

    async def why_it_may_lack_some(self, connection: Any) -> str:
        info = await self._ask_if_allowed(connection, "INFO")
        has_evicted = b"maxmemory_policy:allkeys" in info and re.search(rb"evicted_keys:[1-9]", info)
        return "the server is short of memory, and evicts keys" if has_evicted else ""

    async def _open(self, host: str, port: int, password: str) -> Any:
        """A bare connection of the library, which unlike its client never sends a command again."""
        from redis.asyncio import Connection, SSLConnection

        settings: dict[str, Any] = {"host": host, "port": port, "protocol": 2, "socket_timeout": None}
        if has_tls := self.tls or self.url.partition(":")[0].lower() in ("rediss", "valkeys"):
            settings["ssl_ca_data"] = reveal(self.spec.ca) if self.spec.ca else None
            settings["ssl_cert_reqs"] = "none" if self.spec.skip_tls_verify else "required"
        connection: Any = (SSLConnection if has_tls else Connection)(**settings)
        await connection.connect()
        if password:
            # A Sentinel may need none. If it was wrong, the next command says so.
            await self._ask_if_allowed(connection, "AUTH", *filter(None, (self.user, password)))
        return connection

    async def _select(self, connection: Any) -> Any:
        if self.path.isdigit() and int(self.path):
            await self._ask(connection, "SELECT", self.path)
        return connection

    async def _primary_by(self, sentinel: Any) -> Any:
        name = self.given.get("master") or ("" if self.path.isdigit() else self.path)
        masters = [
            dict(zip(each[::2], each[1::2], strict=True)) for each in await self._ask(sentinel, "SENTINEL", "MASTERS")
        ]
        if len(known := [each[b"name"] for each in masters if not name or each[b"name"] == name.encode()]) != 1:
            raise Refused(f"the Sentinel watches {len(masters)} primaries; name one of them with ?master=NAME")
        return await self._ask(sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", known[0])

    async def _ask_if_allowed(self, connection: Any, *command: object) -> Any:
        with suppress(Refused):
            return await self._ask(connection, *command, any_error_refuses=True)
        return b""

    async def _ask(self, connection: Any, *command: object, any_error_refuses: bool = False) -> Any:
        from redis import exceptions

        if not connection.is_connected:  # The library would connect again, with no login.
            raise Refused("connection closed")
        await connection.send_command(*command)
        try:
            return await connection.read_response(disconnect_on_error=False)
        except exceptions.AuthenticationError:
            raise Refused("the password is wrong or missing") from None
        except (exceptions.ResponseError, exceptions.BusyLoadingError) as error:
            code = error.status_code or str(error).partition(" ")[0]
            if any_error_refuses or code in _REFUSALS:
                raise Refused(code) from None
            raise
