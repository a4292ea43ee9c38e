"""An operation inserts a row into a table of the run's own, and commits."""

import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlencode, urlsplit

from krkn_plugins.load.client import Cause
from krkn_plugins.load.writes.store import Missing, Refused, Store, Unconfirmed

# Read-only, not permitted, and a wrong schema. The server has rolled such a statement back.
_REFUSALS, _NO_SUCH_TABLE = ("25006", "42501", "3F000"), "42P01"
# The library would pass these on to the server, which knows no such setting.
_OF_OTHER_CLIENTS = (
    "connect_timeout|keepalives.*|tcp_user_timeout|channel_binding|gssencmode|fallback_application_name|"
    "load_balance_hosts|pgbouncer|schema|connection_limit|pool.*"
)


class PostgresClient(Store[Any]):
    schemes = ("postgresql", "postgres")
    operation, scratch, library, default_port, options = "INSERT", "table", "asyncpg", 5432, None

    async def connect(self) -> Any:
        import asyncpg

        kept = {key: value for key, value in self.given.items() if not re.fullmatch(_OF_OTHER_CLIENTS, key)}
        url = urlsplit(self.url)._replace(query=urlencode(kept)).geturl()
        # A pooler may not keep prepared statements.
        return await asyncpg.connect(url, ssl=self.tls, statement_cache_size=0)

    async def disconnect(self, connection: Any) -> None:
        """It cancels a statement that still runs, which would otherwise keep its session."""
        await connection.close()

    async def create(self, connection: Any, name: str) -> None:
        if await connection.fetchval("SELECT count(*) FROM pg_publication WHERE puballtables"):
            why = "a publication there is FOR ALL TABLES, so a new table could stop its subscribers"
            raise Refused(f"{why}; name another database of the same server")
        await self._execute(connection, f"CREATE TABLE IF NOT EXISTS {name} (id text NOT NULL)")

    async def write(self, connection: Any, name: str, text: str) -> None:
        await self._execute(connection, f"INSERT INTO {name} VALUES ('{text}')")

    async def read(self, connection: Any, name: str) -> AsyncIterator[str]:
        async with connection.transaction():
            if await connection.fetchval("SELECT pg_is_in_recovery()"):
                raise Unconfirmed("a replica answered")
            async for row in connection.cursor(f"SELECT id FROM {name}", prefetch=10_000):
                yield row[0]

    async def remove(self, connection: Any, name: str) -> None:
        await self._execute(connection, f"DROP TABLE IF EXISTS {name}")

    def cause_of(self, error: BaseException) -> str:
        import asyncpg

        is_broken = isinstance(error, asyncpg.InterfaceError | asyncpg.InternalClientError)
        return Cause.CLOSED if is_broken and not isinstance(error, ValueError) else super().cause_of(error)

    async def _execute(self, connection: Any, statement: str) -> None:
        import asyncpg

        severities = []

        def note(_: object, message: Any) -> None:
            severities.append(message.severity_en)

        connection.add_log_listener(note)
        try:
            await connection.execute(statement)
        except asyncpg.PostgresError as error:
            if error.sqlstate == _NO_SUCH_TABLE:
                raise Missing from None
            if error.sqlstate in _REFUSALS:
                raise Refused(self.cause_of(error)) from None
            raise
        finally:
            connection.remove_log_listener(note)
        # A commit whose wait for a standby was cancelled succeeds with a warning, and may yet vanish.
        if "WARNING" in severities:
            raise Unconfirmed("committed with a warning")
