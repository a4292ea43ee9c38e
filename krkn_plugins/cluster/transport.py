"""One request to the API server: its deadline, its retries, and an error that says what was refused."""

import json
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, ReadTimeoutError, SSLError

from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.resources import Resource
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.release import VERSION

TIMEOUT_SECONDS = 10
_RETRY_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.6)
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Call:
    verb: str
    resource: Resource
    namespace: str | None
    name: str = ""

    def __str__(self) -> str:
        scope = f"in namespace {self.namespace}" if self.namespace else "at cluster scope"
        return " ".join(filter(None, (self.verb, self.resource.plural, self.name, scope)))


class ApiError(ChaosError):
    """`status` is 0 when there was no answer."""

    def __init__(self, call: Call, status: int, detail: str, retry_after: float = 0) -> None:
        super().__init__(f"cannot {call}: {detail}")
        self.status = status
        self.detail = detail
        self.retry_after = retry_after
        self.maybe_applied = status == 0 or status >= 500
        """Whether this attempt, or an earlier one, may have taken effect with its answer lost."""

    @property
    def refused_by_budget(self) -> bool:
        return self.status == 429 and "disruption budget" in self.detail

    @property
    def transient(self) -> bool:
        return self.status in (0, 429, 500, 502, 503, 504) and not self.refused_by_budget


class Transport:
    def __init__(self, connection: Connection, timeout: float = TIMEOUT_SECONDS) -> None:
        self._connection = connection
        self._pool = connection.open_pool()
        self._timeout = timeout

    def send(
        self, call: Call, query: Mapping[str, object] | None = None, body: Json | None = None
    ) -> urllib3.BaseHTTPResponse:
        """Retries what may pass. So every write must be safe to repeat: pin it by name, UID or version."""
        deadline = time.monotonic() + self._timeout
        pauses = iter(_RETRY_PAUSES)
        maybe_applied = False
        while True:
            try:
                return self.attempt(call, query, body)
            except ApiError as error:
                error.maybe_applied = maybe_applied = maybe_applied or error.maybe_applied
                pause = next(pauses, None)
                if pause is None or not error.transient:
                    raise
                pause = max(pause, error.retry_after)
                if time.monotonic() + pause >= deadline:
                    raise
                time.sleep(pause)

    def attempt(
        self, call: Call, query: Mapping[str, object] | None = None, body: Json | None = None
    ) -> urllib3.BaseHTTPResponse:
        logger.debug("%s", call)
        headers = self._connection.headers()
        headers["User-Agent"] = f"krkn-plugins/{VERSION}"
        headers["Content-Type"] = (
            "application/merge-patch+json" if call.verb == "patch" else "application/json"
        )
        url = self._connection.server + call.resource.path(call.namespace, call.name)
        try:
            response = self._pool.urlopen(
                _METHODS.get(call.verb, "GET"),
                f"{url}?{urlencode(query)}" if query else url,
                headers=headers,
                body=None if body is None else json.dumps(body).encode(),
                timeout=urllib3.Timeout(total=self._timeout),
                retries=False,
                redirect=False,
                preload_content=call.verb != "watch",
            )
            if response.status >= 300:
                raise _refusal(call, response)
        except HTTPError as error:
            raise self.no_answer(call, error) from None
        return response

    def no_answer(self, call: Call, error: Exception) -> ApiError:
        cause = error.__cause__ or error
        detail = f"no answer within {self._timeout:g}s" if type(error) is ReadTimeoutError else str(cause)
        failure = ApiError(call, 0, f"the API server {self._connection.server} failed: {detail}")
        # A refused connection is a ConnectTimeoutError too.
        never_sent = isinstance(error, ConnectTimeoutError) or (
            isinstance(error, SSLError) and "CERTIFICATE_VERIFY_FAILED" in str(error)
        )
        failure.maybe_applied = not never_sent
        return failure


def _refusal(call: Call, response: urllib3.BaseHTTPResponse) -> ApiError:
    try:
        message = str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        message = "the answer is not from a Kubernetes API server"
    if response.status == 401:
        message = "the credentials were refused; they may have expired"
    retry_after = response.headers.get("Retry-After", "")
    detail = f"{response.status} {response.reason}: {message}"
    return ApiError(call, response.status, detail, int(retry_after) if retry_after.isdecimal() else 0)
