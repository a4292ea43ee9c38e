"""`Api` on a real server. The kubernetes library's models cost ten times as much on a large list."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlencode

from pydantic_core import from_json
from urllib3.exceptions import HTTPError

from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.cluster.api import Api, Listing
from krkn_plugins.cluster.attachment import Attachment
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.resources import POD_ATTACH, POD_EXEC, POD_LOGS, Resource
from krkn_plugins.cluster.transport import TIMEOUT_SECONDS, ApiError, Call, Transport
from krkn_plugins.model.objects import Json
from krkn_plugins.model.words import lines_of

if TYPE_CHECKING:
    from krkn_plugins.cluster.exec_stream import ExecStream

PAGE_SIZE = 500
_LIST_RESTARTS = 3

T = TypeVar("T")


class HttpApi(Api):
    def __init__(self, connection: Connection, timeout: float = TIMEOUT_SECONDS) -> None:
        self.connection = connection
        self._transport = Transport(connection, timeout)
        # The server ends a quiet watch well before the read would time out, so a timeout means a stall.
        self._watch_seconds = max(1, int(timeout / 2))

    def get(self, resource: Resource, namespace: str | None, name: str) -> Json:
        return self._json(Call("get", resource, namespace, name))

    def serves(self, resource: Resource) -> bool:
        # Anyone may ask this, while a list would be refused whether or not it is installed.
        call = Call("get", replace(resource, plural=""), None)
        try:
            served = self._json(call, expected_key="resources")["resources"]
        except ApiError as error:
            if error.status == 404:
                return False
            raise ApiError(replace(call, resource=resource), error.status, error.detail) from None
        return any(each["name"] == resource.plural for each in served)

    def now(self) -> float:
        return clock.now() + self._transport.clock_offset

    def list(self, resource: Resource, namespace: str | None, keep: Callable[[Json], T], **query: str) -> Listing[T]:
        call = Call("list", resource, namespace)
        for _ in range(_LIST_RESTARTS):
            try:
                return self._list_pages(call, keep, query)
            except ApiError as error:
                if error.status != 410:
                    raise
        return self._list_pages(call, keep, query)

    def _list_pages(self, call: Call, keep: Callable[[Json], T], query: Mapping[str, str]) -> Listing[T]:
        items: list[T] = []
        position: dict[str, str] = {}
        while True:
            page = self._json(call, {"limit": PAGE_SIZE, **query, **position})
            items.extend(map(keep, page.get("items") or ()))
            if not (token := page["metadata"].get("continue")):
                return Listing(items, page["metadata"]["resourceVersion"])
            position = {"continue": token}

    def create(
        self, resource: Resource, namespace: str | None, body: Json, parent: str = "", dry_run: bool = False
    ) -> Json:
        return self._json(Call("create", resource, namespace, parent), {"dryRun": "All"} if dry_run else None, body)

    def patch(self, resource: Resource, namespace: str | None, name: str, merge: Json, dry_run: bool = False) -> Json:
        return self._json(Call("patch", resource, namespace, name), {"dryRun": "All"} if dry_run else None, merge)

    def delete(self, resource: Resource, namespace: str | None, name: str, options: Json) -> None:
        self._transport.send(Call("delete", resource, namespace, name), body=options)

    def log_so_far(self, namespace: str, pod: str, container: str, last_lines: int = 20) -> Sequence[str]:
        query = {"container": container, "tailLines": last_lines}
        return list(lines_of([self._transport.send(Call("get", POD_LOGS, namespace, pod), query)]))

    def attach(self, namespace: str, pod: str, container: str) -> Attachment:
        stream = self._open_channels(POD_ATTACH, namespace, pod, container=container, stdin="true")
        return Attachment(stream.write_stdin, stream.close)

    def start_command(self, namespace: str, pod: str, container: str, command: Sequence[str], timeout: float) -> str:
        outputs = {"stdout": "true", "stderr": "true"}
        stream = self._open_channels(POD_EXEC, namespace, pod, container=container, command=command, **outputs)
        try:
            said = stream.first_line(timeout)
        except Exception as error:
            raise ApiError(Call("create", POD_EXEC, namespace, pod), 0, str(error)) from None
        # A runtime is free to end a command whose client has gone.
        Task(stream.await_end, on_done=stream.close)
        return said

    def _open_channels(self, resource: Resource, namespace: str, pod: str, **query: object) -> "ExecStream":
        from krkn_plugins.cluster.exec_stream import ExecStream

        path = f"{resource.path(namespace, pod)}?{urlencode(query, doseq=True)}"
        try:
            return ExecStream(self.connection, path, TIMEOUT_SECONDS)
        except Exception as error:
            call, status = Call("create", resource, namespace, pod), getattr(error, "status_code", 0)
            # Its later parts quote the headers of the answer.
            raise ApiError(call, status, str(error).partition(" -+-")[0]) from None

    def log_lines(self, namespace: str, pod: str, container: str) -> Iterator[str]:
        call = Call("get", POD_LOGS, namespace, pod)
        response = self._transport.open_stream(call, {"container": container, "follow": "true"})
        try:
            yield from lines_of(iter(lambda: response.read1(2**16), b""))
        except HTTPError as error:
            raise self._transport.no_answer(call, error) from None
        finally:
            response.close()

    def watch(self, resource: Resource, namespace: str | None, version: str, **query: str) -> Iterator[Json]:
        call = Call("watch", resource, namespace)
        since = {"watch": 1, "resourceVersion": version, "timeoutSeconds": self._watch_seconds}
        response = self._transport.open_stream(call, {**query, **since, "allowWatchBookmarks": "true"})
        try:
            for line in response:
                change = from_json(line)
                if change["type"] == "ERROR":
                    raise ApiError(call, change["object"]["code"], change["object"]["message"])
                yield change
        except (HTTPError, ValueError) as error:
            raise self._transport.no_answer(call, error) from None
        finally:
            response.close()

    def _json(
        self,
        call: Call,
        query: Mapping[str, object] | None = None,
        body: Json | None = None,
        expected_key: str = "metadata",
    ) -> Json:
        content = self._transport.send(call, query, body)
        with suppress(ValueError):
            if isinstance(answer := from_json(content), dict) and expected_key in answer:
                return answer
        raise ApiError(call, 0, "the answer is not from a Kubernetes API server")
