"""PromQL queries, and comparisons that every series must pass."""

import json
import math
import operator
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from krkn_plugins.load.redirects import Request
from krkn_plugins.load.spec import Tls, revealed_headers
from krkn_plugins.middleware.support.fetch import Reply, fetch
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.secret import Secret, shown_url
from krkn_plugins.model.spec import Choice
from krkn_plugins.runtime.secret_values import reveal

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class OnNoData(Choice):
    FAIL = "fail"
    PASS = "pass"


class Series(NamedTuple):
    name: str
    value: float

    def meets(self, comparison: str, threshold: float) -> bool:
        return not math.isnan(self.value) and COMPARISONS[comparison](self.value, threshold)

    def __str__(self) -> str:
        return f"{self.name} is {self.value:g}"


class Login(Tls):
    token: Secret | None = None
    username: Secret | None = None
    password: Secret | None = None

    def authorization(self, fallback: Mapping[str, Secret]) -> Secret | None:
        """A token wins over a password, and the block over the `fallback`."""
        own = {key: value for key in ("token", "username", "password") if (value := getattr(self, key))}
        found = {key: reveal(value) for key, value in (own or fallback).items()}
        if "token" in found:
            return Secret("text", f"Bearer {found['token'].strip()}")
        login = f"{found.get('username', '')}:{found.get('password', '')}"
        return Secret("text", f"Basic {b64encode(login.encode(errors='replace')).decode()}") if found else None


@dataclass(frozen=True)
class Prometheus:
    url: str = field(repr=False)
    authorization: Secret | None
    tls: Tls
    timeout: float
    prefix: str = ""

    def instant(self, query: str) -> list[Series]:
        return self._ask({"query": query})

    def at(self, query: str, moment: int) -> list[Series]:
        """Not as a range, whose end Thanos would round down to its step."""
        return self._ask({"query": query, "time": moment})

    def metric_names(self) -> set[str]:
        """Empty if it does not tell, as behind a gateway that passes on only queries."""
        try:
            names = json.loads(self._get("label/__name__/values", {}).text)["data"]
        except (ChaosError, ValueError, KeyError, TypeError, RecursionError):
            return set()
        return set(map(str, names)) if isinstance(names, list) else set()

    def _get(self, endpoint: str, parameters: Mapping[str, object]) -> Reply:
        parts = urlsplit(self.url)
        path = f"{parts.path.rstrip('/')}{self.prefix}/api/v1/{endpoint}"
        url = parts._replace(path=path, query="&".join(filter(None, (parts.query, urlencode(parameters))))).geturl()
        headers = revealed_headers({"Authorization": self.authorization} if self.authorization else {})
        return fetch(Request("GET", url, headers), self.tls, self.timeout)

    def _ask(self, parameters: Mapping[str, object]) -> list[Series]:
        reply = self._get("query", parameters)
        try:
            answer = json.loads(reply.text)
            if answer["status"] == "success":
                return _series(answer["data"])
            # Only what Prometheus itself says of a query is passed on: a gateway's page could echo the login.
            problem = str(answer["error"])[:300] if reply.status in (400, 422, 503) else ""
        except (ValueError, KeyError, TypeError, IndexError, RecursionError):
            problem = ""
        if self.authorization:
            problem = problem.replace(self.authorization.content.partition(" ")[2], "***")
        fallback = "the login is missing or wrong" if reply.status in (401, 403) else "not a result of samples"
        raise ChaosError(f"{shown_url(self.url)} answered {reply.status}: {problem or fallback}")


def _series(data: dict[str, Any]) -> list[Series]:
    if data["resultType"] == "scalar":
        return [Series("the value", float(data["result"][1]))]
    found = []
    for each in data["result"]:
        _, value = each["values"][-1] if "values" in each else each["value"]
        labels = ",".join(f'{key}="{text}"' for key, text in each["metric"].items())
        found.append(Series(f"{{{labels}}}" if labels else "the value", float(value)))
    return found


def judge(series: list[Series], comparison: str, threshold: float, on_no_data: OnNoData) -> tuple[bool, str]:
    if not series:
        return on_no_data is OnNoData.PASS, "the query has no data"
    wanted = f"{comparison} {threshold:g}"
    if failing := [each for each in series if not each.meets(comparison, threshold)]:
        return False, f"{failing[0]}, not {wanted}" + (f" ({len(failing)} of {len(series)} series)" * (len(series) > 1))
    return True, f"{series[0]}, {wanted}" if len(series) == 1 else f"all {len(series)} series are {wanted}"
