"""An operation publishes to a RabbitMQ queue of the run's own, and waits for the confirm."""

import asyncio
import logging
from collections.abc import AsyncIterator
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from krkn_plugins.load.client import LoadSpec
from krkn_plugins.load.writes.store import Missing, Refused, Store, Unconfirmed

# The most that a consumer can be given without acknowledging any, which is how a read leaves them in the queue.
_MOST_UNACKNOWLEDGED = 65_535
# Each read is a delivery, and a quorum queue drops a message after 20 unless it is told otherwise.
_MOST_READS = 10_000


class _Link(NamedTuple):
    connection: Any
    channel: Any


class AmqpClient(Store[_Link]):
    schemes = ("amqp", "amqps")
    operation, scratch, library, default_port, most_writes = "publish", "queue", "aio_pika", 5672, 60_000
    options: ClassVar[dict[str, str]] = {"queueType": "classic|quorum", "persistent": "true|false"}

    def __init__(self, url: str, spec: LoadSpec) -> None:
        super().__init__(url, spec)
        self.keeps_one_copy = self.given.get("queueType") != "quorum"

    async def connect(self) -> _Link:
        import aio_pika

        for name in ("aio_pika", "aiormq"):  # They log each broken connection, with its URL.
            logging.getLogger(name).setLevel(logging.CRITICAL)
        url = urlsplit(self.url)._replace(query="")
        connection = await aio_pika.connect(
            (url._replace(scheme="amqps") if self.tls else url).geturl(), ssl_context=self.tls
        )
        try:
            # A message that reaches no queue is confirmed too.
            return _Link(connection, await connection.channel(on_return_raises=True))
        except BaseException:
            await connection.close()
            raise

    async def disconnect(self, connection: _Link) -> None:
        await connection.connection.close()

    async def create(self, connection: _Link, name: str) -> None:
        from aiormq import ChannelAccessRefused

        arguments: dict[str, Any] = {"x-queue-type": self.given["queueType"]} if "queueType" in self.given else {}
        if self.given.get("queueType") == "quorum":
            arguments["x-delivery-limit"] = _MOST_READS
        try:
            await connection.channel.declare_queue(name, durable=True, arguments=arguments)
        except ChannelAccessRefused:
            raise Refused("not permitted") from None

    async def write(self, connection: _Link, name: str, text: str) -> None:
        from aio_pika import DeliveryMode, Message
        from aiormq import PublishError

        mode = DeliveryMode.NOT_PERSISTENT if self.given.get("persistent") == "false" else DeliveryMode.PERSISTENT
        try:
            await connection.channel.default_exchange.publish(Message(text.encode(), delivery_mode=mode), name)
        except PublishError:
            raise Missing from None

    async def read(self, connection: _Link, name: str) -> AsyncIterator[str]:
        """The messages go back into the queue when the connection closes."""
        await connection.channel.set_qos(_MOST_UNACKNOWLEDGED)
        queue, arrived = await connection.channel.declare_queue(name, passive=True), asyncio.Queue[Any]()
        if queue.declaration_result.consumer_count:
            raise Unconfirmed("an earlier read still holds some of the messages")
        await queue.consume(arrived.put)
        for _ in range(queue.declaration_result.message_count):
            yield (await arrived.get()).body.decode(errors="replace")

    async def remove(self, connection: _Link, name: str) -> None:
        await connection.channel.queue_delete(name)
