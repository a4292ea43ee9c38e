from contextlib import suppress
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from pydantic import model_validator
from pydantic.alias_generators import to_camel

from krkn_plugins.authoring.middleware import Inner, Middleware, TickScope, Wrapper
from krkn_plugins.authoring.schedule import Schedule
from krkn_plugins.cluster.resources import POD_EXEC, Permission, may
from krkn_plugins.cluster.roles import role_permissions
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent_pod import agent_permissions
from krkn_plugins.load.client import Client, client_for, known_client, why_unfit
from krkn_plugins.load.journey.spec import problems_with
from krkn_plugins.load.journey.templates import ID, names_in
from krkn_plugins.load.own_pod import own_pod_permissions
from krkn_plugins.load.session import Sending, Session
from krkn_plugins.load.spec import HIGHEST_RATE, LoadSpec, Origin
from krkn_plugins.load.writes.ids import MOST_WRITES
from krkn_plugins.load.writes.session import WritingSession
from krkn_plugins.load.writes.spec import problems_with_writes
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.events import NOT_CHECKED
from krkn_plugins.model.image import scratch_name
from krkn_plugins.model.measurements import Measurements
from krkn_plugins.model.secret import refuse_secrets_in_the_cluster, secrets_in_the_cluster
from krkn_plugins.model.spec import FieldPath, refuse, refuse_all
from krkn_plugins.model.verdicts import Outcome, TickResult
from krkn_plugins.registry.reference import Reference

_OF_A_COMMAND = {"image", "command", "values", "origin", "requests", "max_error_rate", "max_p99", "max_outage"}


class Load(Middleware, LoadSpec):
    """Requests around each fault, and limits on what they may suffer."""

    depth = 20
    text_field = "url"
    _sending: Sending = Sending()

    def sent_as(self, sending: Sending) -> Self:
        copy = self.model_copy()
        copy._sending = sending
        return copy

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.command or self.image:
            self._check_the_command()
            return self
        if (self.url is None) == (self.requests.url is None):
            refuse("url", "give exactly one of url and requests.url")
        if self.rate and "interval" in self.requests.model_fields_set:
            refuse("rate", "give only one of rate and requests.interval")
        if self.total_rate > HIGHEST_RATE:
            refuse("vus", f"with this interval, they pass the limit of {HIGHEST_RATE:,} requests a second")
        if self.pods > 1 and not self.starts_pods:
            refuse("pods", "needs `from: cluster`")
        if self.given_url.source == "text" and (why := why_unfit(self.given_url.content, self)):
            refuse("url" if self.url else ("requests", "url"), why)
        if self.steps and (unused := self.requests.model_fields_set & {"method", "body", "content_type"}):
            refuse(("requests", to_camel(min(unused))), "belongs in a step, since the load has steps")
        if problems := list(problems_with(list(self.values), self.login, self.headers, self.steps)):
            refuse_all(problems)
        if self.writes and (
            problems := list(problems_with_writes(self.writes, list(self.values), self.login, self.headers, self.steps))
        ):
            refuse_all(problems)
        if not self.starts_pods:
            refuse_secrets_in_the_cluster(self)
        return self

    def _check_the_command(self) -> None:
        if not self.command:
            refuse("command", "is required with an image")
        if any("\0" in each for each in self.command):
            refuse("command", "cannot have a NUL character")
        never_here = "a document never runs a command on the machine that reads it, which is what --check is for"
        if not (self.image or self.runs_here):
            refuse("command", f"needs an `image`; {never_here}")
        if "origin" in self.model_fields_set and self.origin is Origin.HERE:
            refuse("from", f"should be cluster; {never_here}")
        unused: list[FieldPath] = [(to_camel(each),) for each in sorted(self.model_fields_set - _OF_A_COMMAND)]
        unused += (("requests", to_camel(each)) for each in sorted(self.requests.model_fields_set - {"timeout"}))
        if unused:
            refuse_all([(each, "does not apply to a command, which runs again as soon as it ends") for each in unused])

    @property
    def has_limits(self) -> bool:
        return self.limits.are_given or self.writes is not None or self.store is not None

    @property
    def store(self) -> type[Client] | None:
        """Its client, if its URL is known to be that of a store."""
        found = self.client_type
        return found if found and found.scratch else None

    @property
    def client_type(self) -> type[Client] | None:
        with suppress(InputError):  # The URL is in a variable that only the run will have.
            return None if self.command else known_client(self)
        return None

    @property
    def keeps_records(self) -> bool:
        return self.starts_pods or self.store is not None

    @property
    def called_host(self) -> str:
        with suppress(InputError):  # The URL is in a variable that only the run will have.
            if not (self.command or self.given_url.is_in_the_cluster):
                return (urlsplit(self.shown_url).hostname or "").removesuffix(".")
        return ""

    @property
    def starts_pods(self) -> bool:
        return self.origin is Origin.CLUSTER or self.image is not None

    @property
    def foreign_image(self) -> Reference | None:
        return self.image

    @property
    def needs_clients(self) -> bool | None:
        if self.command or not self.starts_pods:
            return False
        found = known_client(self)
        return bool(found.library) if found else None

    def warnings(self) -> list[str]:
        if self.max_error_rate == 1:
            return ["load.maxErrorRate is 100%, which nothing can breach; one percent is 1%"]
        body = self.requests.body
        if body and body.source == "text" and {ID, *self.values} & set(names_in(body.content)):
            return ["load.requests.body is sent as it stands; only the body of a step has variables"]
        return []

    def permissions(self, namespace: str) -> dict[str, set[Permission]]:
        if self.image:
            return {namespace: own_pod_permissions(self.as_data()) | may(POD_EXEC, "get", "create")}
        needed = {namespace: agent_permissions(self.as_data())} if self.starts_pods else {}
        if read_back := self.read_back:
            needed[namespace] = needed.get(namespace, set()) | role_permissions()
            if command := read_back.exec:
                where = command.namespace or namespace
                needed[where] = command.permissions() | needed.get(where, set())
        return needed

    def plan_lines(self) -> list[str]:
        name = scratch_name("<random>")
        if store := self.store:
            made = f"it makes the {store.scratch} {name} at {self.shown_url}"
            return [f"{made}, writes up to {store.most_writes:,} ids to it, and removes it"]
        if self.command:
            return []
        if self.given_url.is_in_the_cluster and not self.is_a_journey:
            made = f"it makes the table, key, queue or stream {name} there"
            return [f"if {self.shown_url} is a store's, {made}, writes up to {MOST_WRITES:,} ids to it, and removes it"]
        if self.writes:
            return ["its journeys' writes stay in the app, with a few more that are sent as they are read back"]
        return [NOT_CHECKED] if self.writing_methods else []

    def misfit(self, schedule: Schedule) -> tuple[FieldPath, str] | None:
        if self.duration and schedule.interval and self.duration >= schedule.interval:
            return ("duration",), f"{self.duration} should be less than the interval of {schedule.interval}"
        if self.duration and self.has_limits and self.duration <= schedule.start_delay:
            return ("duration",), f"{self.duration} ends before the fault, so its limits could not fail"
        return None

    def check_access(self) -> None:
        if self.command or secrets_in_the_cluster(self):
            return
        client = client_for(self)
        if not self.starts_pods:
            client.require_library()

    def session(self, context: Context, measured: Measurements) -> Session:
        if not self.command:
            return WritingSession(self, context, measured, self._sending)
        from krkn_plugins.load.command.session import CommandSession

        return CommandSession(self, context, measured, self._sending)

    def wrapper(self, context: Context, dry_run: bool) -> Wrapper:
        return _AroundEachTick(self, dry_run)


@dataclass(frozen=True)
class _AroundEachTick(Wrapper):
    spec: Load
    dry_run: bool

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        if self.dry_run:
            scope.context.recorder.note("dry run: no load is sent")
            return inner(scope)
        with self.spec.session(scope.context, scope.measured) as session:
            if self.spec.duration:
                session.start()
            result = inner(scope.gated(session.lead_in).gated(session.await_health, again=True))
            if result.outcome in (Outcome.PASSED, Outcome.INCONCLUSIVE, Outcome.FAILED):
                session.finish()
        return result
