"""Load and probes on the in-memory cluster. The real generator and agent run, and a script gives the answers."""

import asyncio
import errno
import json
import os
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

from krkn_plugins.audit import looking
from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.cli.agent import WORKS
from krkn_plugins.load import client, names
from krkn_plugins.load.agent import serve
from krkn_plugins.load.agent_manifest import CONTAINER, HEARTBEAT_ANNOTATION
from krkn_plugins.load.client import Cause, Client, Ending, LoadSpec, Reply
from krkn_plugins.load.clients.grpc import GrpcClient
from krkn_plugins.load.clients.http import HttpClient
from krkn_plugins.load.http_connections import HttpConnections
from krkn_plugins.load.redirects import Request
from krkn_plugins.load.shared_agent import taking_jobs
from krkn_plugins.load.writes.ids import Tally
from krkn_plugins.middleware.support import fetch, probes
from krkn_plugins.model.errors import ChaosError, Unreachable
from krkn_plugins.model.objects import Json
from krkn_plugins.testing.memory.cluster import MemoryCluster


class Answer(NamedTuple):
    status: int = 200
    """0 is a refused connection."""
    seconds: float = 0.005


class ScriptedSender:
    def __init__(self, cluster: MemoryCluster) -> None:
        self._store, self._kubelet, self.source = cluster.store, cluster.kubelet, "192.0.2.1"
        self.script: Callable[[str], Answer] = lambda url: Answer()
        """Is given the URL as each request leaves."""
        self.serve: Callable[[Request], tuple[Answer, str]] = lambda request: (self.script(request.url), "")
        """The same for a probe or a step of a journey, with the answer's body."""
        self.grpc_urls: dict[str, list[str]] = {}
        """Of each origin that speaks gRPC, those that only read."""
        self.hosts: dict[str, str] = {}
        """The address of each name outside the namespace."""

    @contextmanager
    def in_place_of_the_network(self) -> Iterator[None]:
        sender = self

        class Scripted(Client):
            operation = "GET"

            def source(self) -> str:
                return sender.source

            async def invoke(self, user: int) -> Reply:
                status, seconds = sender.script(self.url)
                await asyncio.sleep(seconds)
                if not status:
                    return Reply(Ending.FAILED, "error", Cause.REFUSED)
                return Reply(Ending.OK if status < 400 else Ending.UNKNOWN, f"{status // 100}xx", str(status))

        class ScriptedHttp(Scripted):
            takes = HttpClient.takes

            def __init__(self, url: str, spec: LoadSpec) -> None:
                super().__init__(url, spec)
                self._real = HttpClient(url, spec) if spec.is_a_journey else None
                self.operation = spec.http_operation

            async def invoke(self, user: int) -> Reply:
                if not self._real:
                    return await super().invoke(user)
                self._real.writes = self.writes
                return await self._real.invoke(user)

            async def read_back(self, tally: Tally, markers: Sequence[str], writes: int) -> str:
                assert self._real
                return await self._real.read_back(tally, markers, writes)

        class ScriptedGrpc(Scripted):
            operation, takes, library = GrpcClient.operation, GrpcClient.takes, GrpcClient.library

        def find_client(scheme: str) -> type[Client]:
            return ScriptedGrpc if scheme in GrpcClient.schemes else ScriptedHttp

        async def send(_: object, user: int, is_fresh: bool, request: Request, keep: int) -> tuple[int, Json, bytes]:
            (status, seconds), body = sender.serve(request)
            await asyncio.sleep(seconds)
            if not status:
                raise ConnectionRefusedError(errno.ECONNREFUSED, "")
            return status, {}, body.encode()

        with (
            patch.dict(os.environ),
            patch.object(client, "find_client", find_client),
            patch.object(HttpConnections, "send", send),
            patch.object(looking, "fetch", self._fetch),
            patch.object(looking, "speaks_http2", lambda origin: origin in self.grpc_urls),
            patch.object(looking, "grpc_urls_at", lambda origin: self.grpc_urls[origin]),
            patch.object(probes, "fetch", self._fetch),
            patch.object(names, "addresses_of", lambda host: {self.hosts.get(host)}),
            patch.object(
                names, "name_of", lambda address: {at: host for host, at in self.hosts.items()}.get(address, "")
            ),
        ):
            yield

    def run_agent(self, pod: Json, log: list[str]) -> int:
        """For the kubelet's `run_command`."""
        address, finish = (pod["metadata"]["namespace"], pod["metadata"]["name"]), Cancel()
        order = pod["spec"]["containers"][0]["command"][-1]
        for name, value in (self._store.find("secrets", *address) or {}).get("data", {}).items():
            order = order.replace(json.dumps({"env": name}), json.dumps(b64decode(value).decode()))

        for variable in pod["spec"]["containers"][0]["env"]:
            reference = variable["valueFrom"]["secretKeyRef"]
            secret = self._store.find("secrets", address[0], reference["name"]) or {}
            os.environ[variable["name"]] = b64decode(secret["data"][reference["key"]]).decode()

        def metadata() -> Json:
            return dict((self._store.find("pods", *address) or pod)["metadata"])

        def signal_once_deleted() -> None:
            while not finish.reason and self._store.find("pods", *address) and "deletionTimestamp" not in metadata():
                clock.sleep(0.1)
            finish.request("SIGTERM")

        clock.start_thread(signal_once_deleted)
        given = self._kubelet.input_of(*address, CONTAINER)
        works = (*WORKS, taking_jobs(WORKS, iter(lambda: given.get()[0] or "", "")))
        try:
            serve(works, order, log.append, lambda: metadata()["annotations"][HEARTBEAT_ANNOTATION], finish)
        except ChaosError:
            return 1
        finally:
            finish.request("its exit")
        return 0

    def _fetch(self, request: Request, tls: object, timeout: float, follow: bool) -> fetch.Reply:
        (status, seconds), body = self.serve(request)
        clock.sleep(min(seconds, timeout))
        if not status or seconds > timeout:
            raise Unreachable(f"{request.url} did not answer")
        return fetch.Reply(status, body, None)
