"""Events as log lines. They go through `logging`, so that the Krkn engine's report has them too."""

import json
import logging
import re
import sys
import time
from functools import lru_cache

from krkn_plugins.model import events
from krkn_plugins.model.events import Event, Fact, Subject
from krkn_plugins.model.status import Status, timestamp
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.model.words import counted, printable
from krkn_plugins.report.writes import counts_of

# Each single error is an outage too.
_SHORTEST_LOGGED_OUTAGE = 0.25

logger = logging.getLogger("krkn_plugins")
_LEVELS = {Verdict.INCONCLUSIVE: logging.WARNING, Verdict.FAILED: logging.ERROR, Verdict.DIRTY: logging.ERROR}


class _CurrentStderr:
    """The live view of a workflow replaces `sys.stderr`, to keep log lines above itself."""

    def write(self, text: str) -> None:
        sys.stderr.write(text)

    def flush(self) -> None:
        sys.stderr.flush()


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {"time": timestamp(record.created), "level": record.levelname.lower(), "message": record.getMessage()}
        if event := getattr(record, "event", None):
            subject = event.subject
            fields |= {"message": sentence(event.fact), "event": type(event.fact).__name__, "kind": subject.kind}
            fields |= {"name": subject.name, "namespace": subject.namespace} | (
                {"step": subject.step} if subject.step else {}
            )
        return json.dumps(fields)


def log_to_stderr(debug: bool = False, as_json: bool = False) -> None:
    formatter = logging.Formatter("%(asctime)s.%(msecs)03dZ %(levelname)-7s %(message)s", "%Y-%m-%dT%H:%M:%S")
    formatter.converter = time.gmtime
    handler = logging.StreamHandler(_CurrentStderr())
    handler.setFormatter(_JsonFormatter() if as_json else formatter)
    logger.handlers = [handler]
    logger.propagate = False
    logger.setLevel(logging.DEBUG if debug else logging.INFO)


def log_event(event: Event) -> None:
    if not event.replayed and (text := sentence(event.fact)):
        logger.log(_level(event.fact), "%s %s", _label(event.subject), printable(text), extra={"event": event})


@lru_cache
def _label(subject: Subject) -> str:
    def plain(text: str) -> str:
        return text if re.fullmatch(r"[\w.-]+", text) else json.dumps(text, ensure_ascii=False)

    step = f" step={plain(subject.step)}" if subject.step else ""
    return f"[kind={subject.kind} name={plain(subject.name)} namespace={subject.namespace}{step}]"


def sentence(fact: Fact) -> str:
    """Empty for what only a chart or a metric would show."""
    match fact:
        case events.Note(text):
            return text
        case events.ScenarioStarted(schedule, dry_run):
            return f"starts, {schedule}" + (", as a dry run" if dry_run else "")
        case events.FaultInjected(target, action, dry_run, detail):
            return f"{action} {target}" + f" ({detail})" * bool(detail) + (" (dry run: not sent)" if dry_run else "")
        case events.FaultLifted(target, action, effect):
            return f"undid the {action} of {target}" + f" ({effect})" * bool(effect)
        case events.TargetRecovered(target, seconds, replacement=replacement):
            return f"{target} recovered after {seconds:.2f}s" + (f" as {replacement}" if replacement else "")
        case events.TargetNotRecovered(target, reason):
            return f"{target} did not recover: {reason}"
        case events.CheckMade(name, check_type, passed, message):
            return f"{check_type} {name} {'passed' if passed else 'failed'}: {message}"
        case events.LoadStarted(noun="runs"):
            return f"load starts: {fact.subject}, again and again"
        case events.LoadStarted(_, url, rate, "journeys" | "writes" as noun):
            return f"load starts: {rate:g} {noun} a second at {url}"
        case events.LoadStarted(method, url, rate):
            return f"load starts: {rate:g} requests a second, {method} {url}"
        case events.WritesChecked():
            return counts_of(fact)
        case events.PrimaryChanged(former, successor, seconds):
            return (
                f"{successor} took over from {former} after {seconds:.1f}s"
                if successor
                else f"no pod took over from {former}"
            )
        case events.NodeObserved():
            return str(fact)
        case events.CommandRan():
            return ""
        case events.Outage(seconds):
            return f"an outage of {seconds:.2f}s" if seconds >= _SHORTEST_LOGGED_OUTAGE else ""
        case events.LoadEnded(requests, errors, _, kept_rate, noun=noun):
            return f"load ends: {requests} {noun}, {errors} failed" + (
                "" if kept_rate else "; it could not keep its rate"
            )
        case (
            events.ImageUsed() | events.LoadSliced() | events.Reported() | events.ReadyChanged() | events.RoundChecked()
        ):
            return ""
        case events.TickEnded(number, verdict, message):
            return f"tick {number} {verdict}: {message}"
        case events.ScenarioEnded(verdict, message):
            return f"{verdict}: {message}"
        case events.WorkflowStarted(steps):
            return f"starts, with {counted(len(steps), 'step')}"
        case events.StepChanged(step, Status(phase, message)):
            return f"step {step} is {phase}" + (f": {message}" if message else "")
        case events.RolledBack(change):
            return f"rolled back the {change}"
        case events.WorkflowChanged(Status(phase, message)):
            return f"is {phase}" + (f": {message}" if message else "")


def _level(fact: Fact) -> int:
    match fact:
        case events.Note(level=level):
            return logging.getLevelNamesMapping()[level.upper()]
        case events.TargetNotRecovered() | events.CheckMade(passed=False):
            return logging.ERROR
        case events.TickEnded(verdict=verdict) | events.ScenarioEnded(verdict):
            return _LEVELS.get(verdict, logging.INFO)
        case events.StepChanged(status=Status(Phase.FAILED)) | events.WorkflowChanged(Status(Phase.FAILED)):
            return logging.ERROR
        case _:
            return logging.INFO
