"""Prometheus metrics, under chaos_zookoo's names and labels so that its dashboards work."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, start_http_server

from krkn_plugins.model import events
from krkn_plugins.model.events import Event, Subject
from krkn_plugins.model.latency import seconds_of
from krkn_plugins.model.verdicts import Verdict

_MODULE = ("name", "kind", "namespace")
_STATUSES = {Verdict.FAILED: "error", Verdict.DIRTY: "error", Verdict.INCONCLUSIVE: "inconclusive"}
_LOAD = ("name", "namespace", "method", "url")
# The defaults of Go's client, which differ from Python's.
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_RECOVERY_BUCKETS = (0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = into = CollectorRegistry()
        schedule = (*_MODULE, "schedule_type", "schedule_value")
        self._info = Gauge("chaos_module_info", "A scenario that is loaded.", schedule, registry=into)
        self._runs = Counter("chaos_module_runs_total", "Ticks.", (*_MODULE, "status"), registry=into)
        self._last_run = Gauge("chaos_module_last_run_timestamp", "When the last tick ended.", _MODULE, registry=into)
        self._duration = Histogram(
            "chaos_module_run_duration_seconds", "Ticks.", _MODULE, registry=into, buckets=_BUCKETS
        )
        self._affected = Counter("chaos_pods_affected_total", "Pods removed.", _MODULE, registry=into)
        self._recovery = Histogram(
            "chaos_recovery_duration_seconds",
            "Until a target was back.",
            _MODULE,
            registry=into,
            buckets=_RECOVERY_BUCKETS,
        )
        self._test = Gauge(
            "chaos_test_success", "Whether the latest checks passed.", ("name", "namespace"), registry=into
        )
        self._active = Gauge("chaos_loading_http_active", "Whether a burst is on.", _LOAD, registry=into)
        self._requests = Counter("chaos_load_requests_total", "Requests.", (*_LOAD, "status"), registry=into)
        self._latency = Histogram(
            "chaos_load_request_duration_seconds", "Requests.", _LOAD, registry=into, buckets=_BUCKETS
        )
        self._loads: dict[Subject, tuple[str, ...]] = {}

    @contextmanager
    def served(self, host: str, port: int) -> Iterator[None]:
        server, _ = start_http_server(port, host, self._registry)
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()

    def on_event(self, event: Event) -> None:
        subject = event.subject
        module = (subject.name, subject.kind, subject.namespace)
        match event.fact:
            case events.ScenarioStarted() as started:
                self._info.labels(*module, *_schedule(started)).set(1)
                self._affected.labels(*module)
            case events.TickEnded(verdict=verdict, seconds=seconds):
                self._runs.labels(*module, _STATUSES.get(verdict, "success")).inc()
                self._last_run.labels(*module).set(event.at)
                self._duration.labels(*module).observe(seconds)
            case events.FaultInjected(target, dry_run=False) if target.kind == "Pod":
                self._affected.labels(*module).inc()
            case events.TargetRecovered(seconds=seconds):
                self._recovery.labels(*module).observe(seconds)
            case events.RoundChecked(passed):
                self._test.labels(subject.name, subject.namespace).set(passed)
            case events.LoadStarted(method, url):
                self._loads[subject] = (subject.name, subject.namespace, method, url)
                self._active.labels(*self._loads[subject]).set(1)
            case events.LoadSliced(statuses=statuses, latencies=latencies) if subject in self._loads:
                for status, count in statuses.items():
                    self._requests.labels(*self._loads[subject], status).inc(count)
                histogram = self._latency.labels(*self._loads[subject])
                for seconds in (seconds_of(bucket) for bucket, count in latencies.items() for _ in range(count)):
                    histogram.observe(seconds)
            case events.LoadEnded() if subject in self._loads:
                self._active.labels(*self._loads[subject]).set(0)


def _schedule(started: events.ScenarioStarted) -> tuple[str, str]:
    if started.interval:
        return "periodic", _as_go_writes(started.interval)
    return ("cron", started.cron) if started.cron else ("once", "once")


def _as_go_writes(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:g}ms"
    minutes, rest = divmod(seconds, 60)
    hours, minutes = divmod(int(minutes), 60)
    return f"{hours}h" * (hours > 0) + f"{minutes}m" * (seconds >= 60) + f"{rest:g}s"
