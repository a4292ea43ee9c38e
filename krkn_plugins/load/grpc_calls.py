"""Unary gRPC calls, whose messages are known from the server's reflection. Only the image `clients` can import this."""

import asyncio
import random
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha import reflection_pb2

from krkn_plugins.load.client import Ending, Reply
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.words import some, suggestion

Metadata = Sequence[tuple[str, str]]

_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
# Their messages are the same.
_REFLECTION = [f"/grpc.reflection.{each}.ServerReflection/ServerReflectionInfo" for each in ("v1", "v1alpha")]
_MOST_CHANNELS = 200
_MOST_METHODS, _ANSWER_SECONDS = 12, 2
# No call is sent twice, and each channel has a connection of its own.
_OPTIONS = [(f"grpc.{each}", 0) for each in ("enable_retries", "enable_http_proxy")]
_OPTIONS += [("grpc.use_local_subchannel_pool", 1), ("grpc.service_config_disable_resolution", 1)]
_WITHOUT_EFFECT = ("INVALID_ARGUMENT", "NOT_FOUND", "PERMISSION_DENIED", "UNAUTHENTICATED", "UNIMPLEMENTED")


def open_channel(url: str, authority: str | None = None) -> Any:
    parts = urlsplit(url)
    if parts.scheme == "grpc":
        return grpc.aio.insecure_channel(f"dns:///{parts.netloc}", _OPTIONS)
    trust = grpc.ssl_channel_credentials(authority.encode() if authority else None)
    return grpc.aio.secure_channel(f"dns:///{parts.netloc}", trust, _OPTIONS)


class Reflection:
    def __init__(self, channel: Any, metadata: Metadata = ()) -> None:
        self._channel, self._metadata = channel, metadata
        self._pool = descriptor_pool.DescriptorPool()
        self._files: dict[str, Any] = {}
        self._added: set[str] = set()

    async def services(self) -> list[str]:
        return [each.name for each in (await self._ask(list_services="*")).list_services_response.service]

    async def methods_of(self, service: str) -> dict[str, Any]:
        if not (files := await self._fetch(file_containing_symbol=service)):
            raise ChaosError(f"the server has no such service; {suggestion(service, await self.services())}")
        for each in files:
            await self._add(each)
        return dict(self._pool.FindServiceByName(service).methods_by_name)

    async def _add(self, name: str) -> None:
        """After the files that it imports."""
        if name not in self._added:
            self._added.add(name)
            if name not in self._files:
                await self._fetch(file_by_filename=name)
            if file := self._files.get(name):
                for each in list(file.dependency):
                    await self._add(each)
                # Servers often lack the files of options, which no message needs.
                file.dependency[:] = [each for each in file.dependency if each in self._files]
                self._pool.Add(file)

    async def _fetch(self, **question: str) -> list[str]:
        answer = (await self._ask(**question)).file_descriptor_response
        files = [descriptor_pb2.FileDescriptorProto.FromString(each) for each in answer.file_descriptor_proto]
        self._files = {each.name: each for each in files} | self._files
        return [each.name for each in files]

    async def _ask(self, **question: str) -> Any:
        request = reflection_pb2.ServerReflectionRequest(**question).SerializeToString()
        for path in _REFLECTION:
            # As a stream of one request, which it is on the wire.
            call = self._channel.unary_stream(path)(request, metadata=tuple(self._metadata))
            try:
                async for answer in call:
                    return reflection_pb2.ServerReflectionResponse.FromString(answer)
            except grpc.aio.AioRpcError as error:
                if error.code() is not grpc.StatusCode.UNIMPLEMENTED:
                    raise ChaosError(f"the server's reflection gave {error.code().name}") from None
        raise ChaosError("the server has no reflection, so only its health check can be called; leave out the path")


class Calls:
    def __init__(self, url: str, authority: str | None = None, fresh_share: float = 1) -> None:
        self._url, self._authority, self._fresh_share = url, authority, fresh_share
        self._service, _, self._method = urlsplit(url).path.strip("/").partition("/")
        self._path, self._request = _HEALTH_CHECK, b""
        self._kept: dict[int, Any] = {}
        self._open_calls = Counter[Any]()

    async def prepare(self, body: str, metadata: Metadata) -> None:
        """Raises ChaosError."""
        if not self._method:
            self._request = health_pb2.HealthCheckRequest(service=self._service).SerializeToString()
            return
        async with open_channel(self._url, self._authority) as channel:
            methods = await Reflection(channel, metadata).methods_of(self._service)
        if not (method := methods.get(self._method)):
            raise ChaosError(f"the service has no such method; {suggestion(self._method, methods)}")
        if method.client_streaming or method.server_streaming:
            raise ChaosError(f"{method.name} is a streaming method, and only unary ones can be called")
        message, pool = message_factory.GetMessageClass(method.input_type)(), method.input_type.file.pool
        try:
            json_format.Parse(body, message, descriptor_pool=pool)
        except json_format.ParseError:  # Its message can quote the body.
            fields = some((each.json_name for each in method.input_type.fields), 20) or "no field"
            raise ChaosError(
                f"requests.body is not a {method.input_type.full_name} in JSON, which has {fields}"
            ) from None
        self._path, self._request = f"/{self._service}/{self._method}", message.SerializeToString()

    async def make(self, user: int, metadata: Metadata = ()) -> Reply:
        slot = None if random.random() < self._fresh_share else user % _MOST_CHANNELS
        channel = (slot is not None and self._kept.get(slot)) or open_channel(self._url, self._authority)
        if slot is not None:
            self._kept[slot] = channel
        self._open_calls[channel] += 1
        is_connected = False
        try:
            answer = await channel.unary_unary(self._path)(self._request, metadata=tuple(metadata))
            is_connected = True
        except grpc.aio.AioRpcError as error:
            code, is_connected = error.code().name, error.code() is not grpc.StatusCode.UNAVAILABLE
            return Reply(Ending.FAILED if code in _WITHOUT_EFFECT else Ending.UNKNOWN, code, code)
        finally:
            # A channel waits ever longer before it connects again, which would count as the app's outage.
            if not is_connected and slot is not None and self._kept.get(slot) is channel:
                del self._kept[slot]
            self._open_calls[channel] -= 1
            if not self._open_calls[channel] and (slot is None or self._kept.get(slot) is not channel):
                del self._open_calls[channel]
                await channel.close()
        return _health_in(answer) if self._path == _HEALTH_CHECK else Reply(Ending.OK, "OK")

    async def close(self) -> None:
        for channel in self._kept.values():
            await channel.close()


def _health_in(answer: bytes) -> Reply:
    if health_pb2.HealthCheckResponse.FromString(answer).status == health_pb2.HealthCheckResponse.SERVING:
        return Reply(Ending.OK, "OK")
    return Reply(Ending.FAILED, "NOT_SERVING", "NOT_SERVING")


async def urls_that_only_read(origin: str) -> list[str]:
    """Those that answer an empty request: the health check, and methods that declare that they have no side effects."""
    urls, working = [origin], []
    async with open_channel(origin) as channel:
        reflection = Reflection(channel)
        with suppress(ChaosError):
            for service in await reflection.services():
                methods = await reflection.methods_of(service)
                urls += (f"{origin}/{service}/{name}" for name, each in methods.items() if _only_reads(each))
    for url in urls[:_MOST_METHODS]:
        with suppress(ChaosError, TimeoutError):
            await (calls := Calls(url)).prepare("{}", ())
            if (await asyncio.wait_for(calls.make(0), _ANSWER_SECONDS)).ending is Ending.OK:
                working.append(url)
    return working


def _only_reads(method: Any) -> bool:
    return bool(method.GetOptions().idempotency_level == descriptor_pb2.MethodOptions.NO_SIDE_EFFECTS)
