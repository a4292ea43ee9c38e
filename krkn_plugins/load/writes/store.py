"""What the clients of stores share: an operation writes one id to a scratch object, over a few connections."""

import asyncio
import re
from abc import abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from ssl import SSLContext
from typing import ClassVar, Generic, TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from krkn_plugins.load.client import Cause, Client, Ending, LoadSpec, Reply, cause_of
from krkn_plugins.load.journey.templates import filled, names_in
from krkn_plugins.load.spec import Connections
from krkn_plugins.load.writes.history import Fate
from krkn_plugins.load.writes.ids import Tally
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.image import scratch_name
from krkn_plugins.model.words import kebab
from krkn_plugins.runtime.secret_values import reveal

_CLOSING_SECONDS = 1.5
_LONGEST_READ_SECONDS = 60
# A server may keep a session whose write hangs, so few new ones are opened until a write succeeds again.
_CONNECTIONS_WHILE_WRITES_HANG = 2

Connection = TypeVar("Connection")


class Unconfirmed(ChaosError):
    """Its message is a cause, in few and fixed words."""


class Refused(Unconfirmed):
    """The store has said that it did nothing."""


class Missing(Refused):
    def __init__(self) -> None:
        super().__init__("the scratch object is gone")


class Store(Client, Generic[Connection]):
    takes = frozenset({"variables", "writes"})
    default_port: ClassVar[int]
    options: ClassVar[Mapping[str, str] | None] = {}
    """The keys that its URL's query may have, each with a pattern for the value. None leaves them to the library."""

    def __init__(self, url: str, spec: LoadSpec) -> None:
        values = {name: reveal(each) for name, each in spec.values.items()}
        super().__init__(filled(url, values, partial(quote, safe="")), spec)
        parts = urlsplit(self.url)
        self.host, self.port, self.path = str(parts.hostname), parts.port or self.default_port, unquote(parts.path[1:])
        self.user, self.password = unquote(parts.username or ""), unquote(parts.password or "")
        self.given = dict(parse_qsl(parts.query))
        self.tls: SSLContext | None = spec.tls_context() if spec.ca or spec.skip_tls_verify else None
        self._idle: deque[Connection] = deque()
        self._turns, self._held_back = asyncio.Semaphore(spec.users_of_a_sender), 0
        self._closing: set[asyncio.Task[None]] = set()

    @classmethod
    def why_unfit(cls, url: str, spec: LoadSpec) -> str | None:
        parts = urlsplit(url)
        if spec.requests.model_fields_set - {"url", "interval", "timeout"}:
            return f"a {parts.scheme}:// load writes ids of its own, so it takes no method, body or headers"
        if spec.writes and spec.writes.step:
            return f"a {parts.scheme}:// load reads its writes back by itself, so `writes` takes only limits"
        if "@" in parts.path + parts.query.partition("=")[0] + parts.fragment:
            return "has an @ after its host; percent-encode the password, or give it as a {{variable}}"
        if "{{" in parts.netloc.rpartition("@")[2] or not spec.values.keys() >= set(names_in(url)):
            return "may have a {{variable}} only outside its host, and only one that `variables` defines"
        for key, value in parse_qsl(parts.query, keep_blank_values=True):
            if cls.options is not None and not re.fullmatch(cls.options.get(key, "(?!)"), value):
                allowed = ", ".join(f"{name}={pattern}" for name, pattern in cls.options.items())
                return f"its query may have only {allowed}" if allowed else "should have no query"
        return None

    @abstractmethod
    async def connect(self) -> Connection:
        """To the member that takes writes. It must never connect again by itself."""

    @abstractmethod
    async def disconnect(self, connection: Connection) -> None: ...

    @abstractmethod
    async def create(self, connection: Connection, name: str) -> None:
        """Unless it is there. It must be able to hold an id twice."""

    @abstractmethod
    async def write(self, connection: Connection, name: str, text: str) -> None:
        """Returns only on the store's whole acknowledgement. It raises Refused only if nothing can have been stored."""

    @abstractmethod
    def read(self, connection: Connection, name: str) -> AsyncIterator[str]:
        """All that it holds. It raises if that is cut short."""

    @abstractmethod
    async def remove(self, connection: Connection, name: str) -> None:
        """Unless it has gone."""

    async def why_it_may_lack_some(self, connection: Connection) -> str:
        """Even with no fault."""
        return ""

    def cause_of(self, error: BaseException) -> str:
        """A library's own message can quote the URL, so only its class is used."""
        if isinstance(error, ChaosError):
            return str(error)
        if isinstance(error, TimeoutError):
            return Cause.TIMEOUT
        if isinstance(error, OSError) and error.errno:
            return cause_of(error)
        if isinstance(inner := error.__cause__ or error.__context__, OSError):
            return self.cause_of(inner)
        words = kebab(type(error).__name__).replace("-", " ").removesuffix(" error")
        return Cause.CLOSED if words == "connection" else words

    @asynccontextmanager
    async def connected(self, seconds: float) -> AsyncIterator[Connection]:
        """A new connection, for work that may take that long. Any error becomes one with our own words."""
        try:
            async with asyncio.timeout(self.spec.request_timeout):
                connection = await self.connect()
            try:
                async with asyncio.timeout(seconds):
                    yield connection
            finally:
                await self._drop(connection)
        except ChaosError:
            raise
        except Exception as error:
            raise Unconfirmed(self.cause_of(error)) from None

    async def invoke(self, user: int) -> Reply:
        assert self.writes
        number, fate = self.writes.begin(), Fate.REFUSED
        try:
            async with self._turn() as connection:
                fate = Fate.UNKNOWN
                await self._write(connection, self.writes.ids.of(number))
                fate = Fate.ACKNOWLEDGED
        except Exception as error:
            fate = Fate.REFUSED if isinstance(error, Refused) else fate
            return Reply(Ending.FAILED if fate is Fate.REFUSED else Ending.UNKNOWN, "error", self.cause_of(error))
        finally:
            self.writes.end(number, fate)
        return Reply(Ending.OK, "acknowledged")

    async def read_back(self, tally: Tally, markers: Sequence[str], writes: int) -> str:
        async with self.connected(_LONGEST_READ_SECONDS) as connection:
            async for text in self.read(connection, scratch_name(tally.markers.mark)):
                tally.add(text)
            return await self.why_it_may_lack_some(connection)

    async def close(self) -> None:
        idle, self._idle = self._idle, deque()
        await asyncio.gather(*map(self._drop, idle), *self._closing)

    async def _write(self, connection: Connection, text: str) -> None:
        assert self.writes
        name = scratch_name(self.writes.ids.mark)
        try:
            await self.write(connection, name, text)
        except Missing:
            # The store has come back empty. An app would set itself up again too.
            with suppress(Exception):
                await self.create(connection, name)
            raise

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Connection]:
        """A connection stays with its server until it fails, as an app's pool does."""
        try:
            async with asyncio.timeout(min(1, self.spec.request_timeout / 5)):
                await self._turns.acquire()
        except TimeoutError:
            raise Refused("earlier writes held all the connections") from None
        connection = None
        try:
            connection = self._idle.popleft() if self._idle else await self.connect()
            yield connection
        except BaseException as error:
            self._end_turn(connection, has_hung=isinstance(error, asyncio.CancelledError))
            raise
        for _ in range(self._held_back):
            self._turns.release()
        self._held_back = 0
        if self.spec.connections is Connections.FRESH:
            self._end_turn(connection, has_hung=False)
        else:
            self._idle.append(connection)
            self._turns.release()

    def _end_turn(self, connection: Connection | None, has_hung: bool) -> None:
        async def close() -> None:
            if connection is not None:
                await self._drop(connection)
            is_spare = self.spec.users_of_a_sender - self._held_back > _CONNECTIONS_WHILE_WRITES_HANG
            if has_hung and connection is not None and is_spare:
                self._held_back += 1
            else:
                self._turns.release()

        self._closing.add(task := asyncio.create_task(close()))
        task.add_done_callback(self._closing.discard)

    async def _drop(self, connection: Connection) -> None:
        with suppress(Exception):  # It may be broken already.
            async with asyncio.timeout(_CLOSING_SECONDS):
                await self.disconnect(connection)
