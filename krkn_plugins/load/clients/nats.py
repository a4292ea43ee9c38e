"""An operation publishes to a JetStream stream of the run's own, and waits for its acknowledgement."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, ClassVar

from krkn_plugins.load.client import LoadSpec
from krkn_plugins.load.writes.store import Missing, Refused, Store

_PAGE = 1000


class NatsClient(Store[Any]):
    schemes = ("nats",)
    operation, scratch, library, default_port = "publish", "stream", "nats", 4222
    options: ClassVar[dict[str, str]] = {"storage": "file|memory", "replicas": "[1-5]"}

    def __init__(self, url: str, spec: LoadSpec) -> None:
        super().__init__(url, spec)
        self._replicas = int(self.given.get("replicas", 1))
        self.keeps_one_copy = self._replicas == 1

    async def connect(self) -> Any:
        import nats

        async def ignore(error: Exception) -> None:
            """The library would log it."""

        login = {"user": self.user, "password": self.password} if self.password else {"token": self.user or None}
        host = f"[{self.host}]" if ":" in self.host else self.host
        address = f"{'tls' if self.tls else 'nats'}://{host}:{self.port}"
        return await nats.connect(address, allow_reconnect=False, error_cb=ignore, tls=self.tls, **login)

    async def disconnect(self, connection: Any) -> None:
        await connection.close()

    async def create(self, connection: Any, name: str) -> None:
        from nats.js.errors import APIError, ServiceUnavailableError

        settings = {"storage": self.given.get("storage", "file"), "num_replicas": self._replicas}
        try:
            await self._jetstream(connection).add_stream(name=name, subjects=[name], **settings)
        except ServiceUnavailableError:
            raise Refused("JetStream is off, or has no leader") from None
        except APIError as error:
            raise Refused(f"JetStream error {error.err_code}") from None

    async def write(self, connection: Any, name: str, text: str) -> None:
        """With no Nats-Msg-Id, which would hide a duplicate."""
        from nats.js.errors import NoStreamResponseError

        try:
            await self._jetstream(connection).publish(name, text.encode())
        except NoStreamResponseError:
            raise Missing from None

    async def read(self, connection: Any, name: str) -> AsyncIterator[str]:
        from nats.js.api import AckPolicy, ConsumerConfig

        jetstream = self._jetstream(connection)
        left = (await jetstream.stream_info(name)).state.messages
        consumer = await jetstream.pull_subscribe(name, stream=name, config=ConsumerConfig(ack_policy=AckPolicy.NONE))
        while left > 0:
            for each in await consumer.fetch(min(left, _PAGE), self.spec.request_timeout):
                left -= 1
                yield each.data.decode(errors="replace")

    async def remove(self, connection: Any, name: str) -> None:
        from nats.js.errors import NotFoundError

        with suppress(NotFoundError):
            await self._jetstream(connection).delete_stream(name)

    def _jetstream(self, connection: Any) -> Any:
        return connection.jetstream(timeout=self.spec.request_timeout)
