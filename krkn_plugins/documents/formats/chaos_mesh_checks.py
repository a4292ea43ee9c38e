"""Chaos Mesh's StatusCheck."""

import math
from dataclasses import dataclass

from pydantic import PositiveInt

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import DEFAULT_DURATION, Step, place_of
from krkn_plugins.model.objects import Json
from krkn_plugins.model.values import Duration


@dataclass(frozen=True)
class Check:
    name: str
    spec: Fields
    probe: Json
    is_continuous: bool
    aborts: bool
    duration: float

    @classmethod
    def read(cls, name: str, spec: Fields, aborts: bool) -> "Check":
        spec.choice("type", ("HTTP",), "HTTP")
        spec.harmless("recordsHistoryLimit", why="it only says how many results are kept")
        is_continuous = spec.choice("mode", ("Synchronous", "Continuous"), "Synchronous") == "Continuous"
        duration = spec.get("duration", Duration)
        return cls(name, spec, _probe(name, spec), is_continuous, aborts, math.inf if duration is None else duration)

    def seconds(self, limit: float) -> float:
        """How long Chaos Mesh takes over it, if all is well. It waits one interval before each reading."""
        readings = math.inf if self.is_continuous else self.probe["successThreshold"]
        return float(min(limit, self.duration, self.probe["interval"] * readings))

    def has_last_word(self, limit: float) -> bool:
        """When its own duration ends, Chaos Mesh aborts unless the last readings passed."""
        return self.is_continuous and self.aborts and self.duration < limit

    def step(self, home: str, limit: float) -> Step:
        step = Step(self.name, "DevDemo", {}, self.spec, place_of([home]))
        if not self.is_continuous:
            readings = max(1, min(self.probe["failureThreshold"], self.duration / self.probe["interval"]))
            step.blocks["steadyState"] = {"before": [self.probe | {"failureThreshold": int(readings)}]}
            return step
        if (seconds := self.seconds(limit)) == math.inf:
            self.spec.note("duration", f"is not given, so the check lasts {DEFAULT_DURATION}")
            seconds = DEFAULT_DURATION
        step.fields["wait"] = Duration(seconds)
        self.watch(step)
        if self.has_last_word(limit):
            last = self.probe | {"failureThreshold": 1}
            step.blocks["steadyState"] = {"after": [last], "recoveryTimeout": Duration(0)}
        return step

    def watch(self, step: Step) -> None:
        probe = self.probe | {"successThreshold": None}
        if self.aborts:
            step.blocks.setdefault("abortConditions", []).append(probe)
        else:
            step.blocks.setdefault("steadyState", {}).setdefault("during", []).append(probe)


def _probe(name: str, spec: Fields) -> Json:
    http, headers = spec.block("http"), spec.block("http").block("headers")
    request = {
        "url": http.require("url", str),
        "method": http.choice("method", ("GET", "POST")) if "method" in http else None,
        "headers": {each: ", ".join(headers.texts(each)) for each in headers.names()} or None,
        "body": http.get("body", str),
        "statuses": http.block("criteria").require("statusCode", str),
    }
    return {
        "name": name,
        "type": "http",
        "from": "cluster",
        "http": request,
        "timeout": Duration(spec.get("timeoutSeconds", PositiveInt, 1)),
        "interval": Duration(spec.get("intervalSeconds", PositiveInt, 10)),
        "failureThreshold": spec.get("failureThreshold", PositiveInt, 3),
        "successThreshold": spec.get("successThreshold", PositiveInt, 1),
    }
