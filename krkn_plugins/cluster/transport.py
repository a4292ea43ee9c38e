"""One request to the API server: its deadline, its retries, and an error that says what was refused."""

import json
import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TypeVar
from urllib.parse import urlencode

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError, SSLError
from urllib3.util import parse_url

from krkn_plugins.base import clock
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.http_deadline import answered_within, with_deadlines
from krkn_plugins.cluster.resources import Permission, Resource
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.release import VERSION

TIMEOUT_SECONDS = 10
RETRY_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6)
MAX_ANSWER_BYTES = 256 * 2**20
_CHUNK_BYTES = 2**20
_CLOCK_TOLERANCE_SECONDS = 2
_NOT_KUBERNETES = "the answer is not from a Kubernetes API server"
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}

T = TypeVar("T")

logger = logging.getLogger("krkn_plugins")


@dataclass(frozen=True)
class Call:
    verb: str
    resource: Resource
    namespace: str | None
    name: str = ""

    def __str__(self) -> str:
        resource = self.resource if self.namespace else replace(self.resource, namespaced=False)
        return Permission(resource, self.verb, self.name).described(self.namespace or "")


class ApiError(ChaosError):
    """`status` is 0 when there was no answer."""

    def __init__(self, call: Call, status: int, detail: str, retry_after: float = 0) -> None:
        super().__init__(f"cannot {call}: {detail}")
        self.call = call
        self.status = status
        self.detail = detail
        self.retry_after = retry_after
        self.causes = ""
        """What the server added to its message, in brackets."""
        self.maybe_applied = status == 0 or status >= 500
        """Whether this attempt, or an earlier one, may have taken effect with its answer lost."""
        self.maybe_pending = status in (0, 504)
        """Whether one may take effect yet, since the API server has not said that it is done with it."""

    @property
    def refused_by_budget(self) -> bool:
        return self.status == 429 and "disruption budget" in self.detail

    @property
    def has_several_budgets(self) -> bool:
        """No eviction gets past two budgets that select the same pod."""
        return self.status == 500 and "more than one PodDisruptionBudget" in self.detail

    @property
    def refused_by_quota(self) -> bool:
        return self.status == 403 and "quota" in self.detail

    @property
    def transient(self) -> bool:
        return self.status in (0, 429, 500, 502, 503, 504) and not self.refused_by_budget


@contextmanager
def ignoring(*statuses: int, unless: bool = False) -> Iterator[None]:
    """As `suppress`, for an ApiError with one of these statuses."""
    try:
        yield
    except ApiError as error:
        if unless or error.status not in statuses:
            raise


def with_retries(attempt: Callable[[], T], timeout: float) -> T:
    deadline, pauses = clock.Deadline(timeout), iter(RETRY_PAUSES)
    maybe_applied = maybe_pending = False
    while True:
        try:
            return attempt()
        except ApiError as error:
            error.maybe_applied = maybe_applied = maybe_applied or error.maybe_applied
            error.maybe_pending = maybe_pending = maybe_pending or error.maybe_pending
            pause = next(pauses, None)
            if pause is None or not error.transient:
                raise
            pause = max(pause, error.retry_after)
            if pause >= deadline.remaining:
                raise
            clock.sleep(pause)
            if deadline.passed:  # The process was suspended, and what it decided may no longer hold.
                raise


class Transport:
    def __init__(self, connection: Connection, timeout: float = TIMEOUT_SECONDS) -> None:
        self._connection = connection
        self._pools = with_deadlines(connection.open_pool())
        self._timeout = timeout
        self._offsets: deque[float] = deque(maxlen=5)
        self.clock_offset = 0.0

    def send(self, call: Call, query: Mapping[str, object] | None = None, body: Json | None = None) -> bytes:
        """Retries what may pass. So every write must be safe to repeat: pin it by name, UID or version."""

        def exchange(headers: urllib3.HTTPHeaderDict) -> bytes:
            return self._read(call, self._open(call, headers, query, body))

        return with_retries(lambda: self._logged_in(call, exchange), self._timeout)

    def open_stream(self, call: Call, query: Mapping[str, object]) -> urllib3.BaseHTTPResponse:
        """Only its headers have a deadline."""
        return self._logged_in(call, lambda headers: self._open(call, headers, query))

    def _logged_in(self, call: Call, exchange: Callable[[urllib3.HTTPHeaderDict], T]) -> T:
        """Once more after a 401, if there is a newer token by then."""

        def in_time(headers: urllib3.HTTPHeaderDict) -> T:
            with answered_within(self._timeout):
                return exchange(headers)

        try:
            used = (headers := self._connection.headers()).get("Authorization", "")
            try:
                return in_time(headers)
            except ApiError as error:
                if error.status != 401 or not self._connection.renew:
                    raise
                self._connection.renew(used)
                if (headers := self._connection.headers()).get("Authorization") == used:
                    raise
            return in_time(headers)
        except InputError as error:
            raise ApiError(call, 401, str(error)) from None

    @cached_property
    def _route(self) -> tuple[urllib3.PoolManager | urllib3.HTTPConnectionPool, str]:
        """A pool, and what its URLs start with. Only a proxy needs the whole URL, which is slow to parse each time."""
        server = self._connection.server
        if self._connection.effective_proxy:
            return self._pools, server
        return self._pools.connection_from_url(server), parse_url(server).path or ""

    def _open(
        self, call: Call, headers: urllib3.HTTPHeaderDict, query: Mapping[str, object] | None, body: Json | None = None
    ) -> urllib3.BaseHTTPResponse:
        logger.debug("%s", call)
        headers["User-Agent"] = f"krkn-plugins/{VERSION}"
        headers["Content-Type"] = "application/merge-patch+json" if call.verb == "patch" else "application/json"
        try:
            pool, base = self._route
            url = base + call.resource.path(call.namespace, call.name)
            response = pool.urlopen(
                _METHODS.get(call.verb, "GET"),
                f"{url}?{urlencode(query)}" if query else url,
                headers=headers,
                body=None if body is None else json.dumps(body).encode(),
                timeout=urllib3.Timeout(total=self._timeout),
                retries=False,
                redirect=False,
                preload_content=False,
            )
            self._read_clock(response)
            if response.status >= 300:
                content = self._read(call, response)
                raise _refusal(call, response, content, headers.get("Authorization", ""))
        except HTTPError as error:
            raise self.no_answer(call, error) from None
        except ValueError:  # Its message would quote the header.
            raise ApiError(call, 401, "the token has characters that a header cannot carry") from None
        return response

    def _read(self, call: Call, response: urllib3.BaseHTTPResponse) -> bytes:
        content = bytearray()
        try:
            while chunk := response.read1(_CHUNK_BYTES):
                content += chunk
                if len(content) > MAX_ANSWER_BYTES:
                    raise HTTPError(f"its answer is larger than the limit of {MAX_ANSWER_BYTES // 2**20} MiB")
        except ReadTimeoutError:
            response.close()
            raise self.no_answer(call, TimeoutError(f"its answer did not end within {self._timeout:g}s")) from None
        except HTTPError as error:
            response.close()
            raise self.no_answer(call, error) from None
        response.release_conn()
        return bytes(content)

    def _read_clock(self, response: urllib3.BaseHTTPResponse) -> None:
        # The header has whole seconds and is older than its arrival, so a small difference shows nothing.
        # A stall makes it older still; the largest recent reading is the nearest to the truth.
        with suppress(ValueError, TypeError):
            offset = parsedate_to_datetime(response.headers.get("Date", "")).timestamp() - clock.now()
            self._offsets.append(offset + 0.5 if abs(offset) > _CLOCK_TOLERANCE_SECONDS else 0)
            self.clock_offset = max(self._offsets.copy())

    def no_answer(self, call: Call, error: Exception) -> ApiError:
        cause = error.__cause__ or error
        detail = f"no answer within {self._timeout:g}s" if type(error) is ReadTimeoutError else str(cause)
        failure = ApiError(call, 0, f"the API server {self._connection.server} failed: {detail}")
        # A refused connection is a ConnectTimeoutError too.
        never_sent = isinstance(error, ConnectTimeoutError) or (
            isinstance(error, SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error)
        )
        failure.maybe_applied = failure.maybe_pending = not never_sent
        return failure


def _refusal(call: Call, response: urllib3.BaseHTTPResponse, content: bytes, authorization: str) -> ApiError:
    status = response.status
    try:
        message = str(json.loads(content)["message"])
    except (ValueError, KeyError, TypeError):
        message = _NOT_KUBERNETES
        # A gateway that has lost its route says nothing of whether the object is gone.
        status = 502 if status == 404 and call.resource.plural else status
    if response.status == 401:
        message = "the credentials were refused; they may have expired"
    retry_after = response.headers.get("Retry-After", "")
    detail = f"{response.status} {response.reason}: {message}"
    if credential := authorization.rpartition(" ")[2]:
        detail = detail.replace(credential, "***")  # Gateways have been known to echo it.
    error = ApiError(call, status, detail, int(retry_after) if retry_after.isdecimal() else 0)
    error.maybe_pending |= status >= 500 and message == _NOT_KUBERNETES
    with suppress(ValueError, KeyError, TypeError):
        error.causes = f" ({'; '.join(each['message'] for each in json.loads(content)['details']['causes'])})"
    return error
