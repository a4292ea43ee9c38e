"""An operation inserts a row into an InnoDB table of the run's own, in MySQL or MariaDB."""

from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

from krkn_plugins.load.client import Cause, LoadSpec
from krkn_plugins.load.writes.store import Missing, Refused, Store, Unconfirmed

_NO_SUCH_TABLE = 1146
_REFUSALS = {
    **dict.fromkeys((1290, 1792, 1836), "read-only"),
    **dict.fromkeys((1044, 1142), "not permitted"),
    1045: "the user or password is wrong",
    1130: "this host may not connect",
    1049: "no such database",
}
_BROKEN = (2006, 2013)
_OFFERS_TLS = 2048


class MysqlClient(Store[Any]):
    schemes = ("mysql", "mariadb")
    operation, scratch, library, default_port = "INSERT", "table", "aiomysql", 3306

    @classmethod
    def why_unfit(cls, url: str, spec: LoadSpec) -> str | None:
        if not urlsplit(url).path.strip("/"):
            return "should end with a database, as in mysql://USER:PASSWORD@HOST/DATABASE"
        return super().why_unfit(url, spec)

    async def connect(self) -> Any:
        import aiomysql

        # The library would take a password for Latin-1.
        password = self.password.encode().decode("latin-1")
        connection = await aiomysql.connect(
            self.host, self.user, password, self.path, self.port, autocommit=True, ssl=self.tls
        )
        # The library would go on without it.
        if self.tls and not connection.server_capabilities & _OFFERS_TLS:
            connection.close()
            raise Refused("the server offers no TLS")
        return connection

    async def disconnect(self, connection: Any) -> None:
        connection.close()

    async def create(self, connection: Any, name: str) -> None:
        # Group Replication and Galera want a key.
        columns = "number BIGINT AUTO_INCREMENT PRIMARY KEY, id CHAR(36) NOT NULL"
        await self._execute(connection, f"CREATE TABLE IF NOT EXISTS {name} ({columns}) ENGINE=InnoDB")

    async def write(self, connection: Any, name: str, text: str) -> None:
        await self._execute(connection, f"INSERT INTO {name} (id) VALUES ('{text}')")

    async def read(self, connection: Any, name: str) -> AsyncIterator[str]:
        import aiomysql

        cursor = await connection.cursor(aiomysql.SSCursor)
        await cursor.execute("SELECT @@read_only")
        if (await cursor.fetchall())[0][0] not in (0, "OFF"):
            raise Unconfirmed("a replica answered")
        await cursor.execute(f"SELECT id FROM {name}")
        while row := await cursor.fetchone():
            yield row[0]

    async def remove(self, connection: Any, name: str) -> None:
        await self._execute(connection, f"DROP TABLE IF EXISTS {name}")

    def cause_of(self, error: BaseException) -> str:
        import aiomysql

        number = error.args[0] if isinstance(error, aiomysql.Error) and error.args else None
        if not isinstance(number, int) or isinstance(error.__cause__, OSError):
            return super().cause_of(error)
        return Cause.CLOSED if number in _BROKEN else _REFUSALS.get(number, f"error {number}")

    async def _execute(self, connection: Any, statement: str) -> None:
        import aiomysql

        try:
            await connection.query(statement)
        except aiomysql.Error as error:
            if error.args[0] == _NO_SUCH_TABLE:
                raise Missing from None
            if error.args[0] in _REFUSALS:
                raise Refused(self.cause_of(error)) from None
            raise
