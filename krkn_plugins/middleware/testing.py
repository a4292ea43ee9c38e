import os
from functools import partial
from typing import Annotated, Literal, Self
from urllib.parse import quote

from pydantic import BeforeValidator, Field, model_validator

from krkn_plugins.authoring.middleware import Inner, Middleware, TickScope, Wrapper
from krkn_plugins.authoring.schedule import Schedule
from krkn_plugins.base import clock
from krkn_plugins.base.tasks import Task
from krkn_plugins.faults.base.context import Context
from krkn_plugins.middleware.support.prometheus import Login, OnNoData, Prometheus, Series, judge
from krkn_plugins.model.errors import Cancelled, ChaosError, explain
from krkn_plugins.model.events import CheckMade, RoundChecked
from krkn_plugins.model.secret import Secret, Url, refuse_secrets_in_the_cluster
from krkn_plugins.model.spec import Choice, FieldPath, Spec, refuse
from krkn_plugins.model.values import Duration, Name, PositiveDuration
from krkn_plugins.model.verdicts import Outcome, Result, TickResult, Verdict
from krkn_plugins.runtime.secret_values import reveal_url

_TIMEOUT_SECONDS = 30


class Client(Choice):
    PROMETHEUS = "prometheus"
    GRAFANA = "grafana"


class Operator(Choice):
    EQ = "eq"
    NEQ = "neq"
    INF = "inf"
    SUP = "sup"

    @property
    def symbol(self) -> str:
        return {"eq": "==", "neq": "!=", "inf": "<", "sup": ">"}[self]


class Check(Spec):
    name: Name | None = None
    datasource_kind: Annotated[Literal["prometheus"], BeforeValidator(lambda given: str(given).lower())] = "prometheus"
    datasource_id: str | None = None
    query: str = Field(min_length=1)
    wait: PositiveDuration = Duration(60)
    time_window: PositiveDuration = Duration(600)
    operator: Operator = Operator.EQ
    threshold: float = 0
    on_no_data: OnNoData = OnNoData.FAIL


class Testing(Middleware, Login):
    """PromQL checks, some time after each tick."""

    client: Client
    specs: Annotated[
        tuple[Check, ...], BeforeValidator(lambda given: [given] if isinstance(given, dict) else given)
    ] = Field(min_length=1)
    url: Url | None = Field(None, description="Default: PROMETHEUS_URL or GRAFANA_URL.")

    depth = 10
    variables = (
        *("PROMETHEUS_URL", "PROMETHEUS_TOKEN", "PROMETHEUS_USERNAME", "PROMETHEUS_PASSWORD"),
        *("GRAFANA_URL", "GRAFANA_TOKEN"),
    )

    @model_validator(mode="after")
    def _names_datasources(self) -> Self:
        for index, check in enumerate(self.specs):
            if self.client is Client.GRAFANA and not check.datasource_id:
                refuse(("specs", index, "datasourceId"), "is required with the client grafana")
        refuse_secrets_in_the_cluster(self, "should be {env: NAME} or {file: PATH}")
        return self

    @property
    def has_limits(self) -> bool:
        return True

    def warnings(self) -> list[str]:
        # chaos_zookoo asks for a range of this length and judges only its last sample, which is the value now.
        return [
            f"testing: {check.name or check.query}: timeWindow is unused, since only the value at the time of the "
            f"check is judged; put the window in the query, as in max_over_time(...[{check.time_window}])"
            for check in self.specs
            if "time_window" in check.model_fields_set
        ]

    def misfit(self, schedule: Schedule) -> tuple[FieldPath, str] | None:
        for index, check in enumerate(self.specs):
            if schedule.interval and check.wait > schedule.interval:
                return ("specs", index, "wait"), f"{check.wait} should be at most the interval of {schedule.interval}"
        return None

    def check_access(self) -> None:
        for check in self.specs:
            try:
                self.series(check, int(clock.now()))
            except ChaosError as error:
                raise type(error)(f"testing: {check.name or check.query}: {error}") from None

    def series(self, check: Check, at: int) -> list[Series]:
        prefix = self.client.upper()
        names = {key: f"{prefix}_{key.upper()}" for key in ("token", "username", "password")}
        # The environment's login is for the environment's server, not for one that a document names.
        login = {} if self.url else {key: Secret("env", name) for key, name in names.items() if os.environ.get(name)}
        url = reveal_url(self.url or Secret("env", f"{prefix}_URL"))
        proxy = f"/api/datasources/proxy/uid/{quote(check.datasource_id or '', safe='')}"
        server = Prometheus(
            url, self.authorization(login), self, _TIMEOUT_SECONDS, proxy * (self.client is Client.GRAFANA)
        )
        return server.at(check.query, at)

    def wrapper(self, context: Context, dry_run: bool) -> Wrapper:
        return _Checks(self, context)


class _Checks(Wrapper):
    def __init__(self, spec: Testing, context: Context) -> None:
        self._spec = spec
        self._context = context
        self._pending: list[Task[None]] = []
        self._first_failure: str | None = None
        self._rounds = 0
        self._dropped = False

    def tick(self, inner: Inner, scope: TickScope) -> TickResult:
        result = inner(scope)
        if result.outcome not in (Outcome.DRY_RUN, Outcome.NOT_STARTED, Outcome.BREACHED, Outcome.DIRTY):
            self._pending = [each for each in self._pending if not each.done()]
            self._pending.append(Task(partial(self._check_later, scope.measured.ended_at or clock.now())))
        return result

    def drain(self) -> Result | None:
        for future in self._pending:
            future.result()
        if self._first_failure:
            return Result(Verdict.FAILED, self._first_failure)
        endless_and_checked = self._rounds and self._context.cancel.by_signal and not self._context.options.is_bounded
        if self._dropped and not endless_and_checked:
            return Result(Verdict.ABORTED, f"its checks were dropped because of {self._context.cancel.reason}")
        return None

    def _check_later(self, tick_ended_at: float) -> None:
        try:
            # Up, or a wait of under a second could be judged by a moment before the fault.
            at = int(tick_ended_at + max(check.wait for check in self._spec.specs)) + 1
            self._context.cancel.sleep(at - clock.now())
            results = [self._check(check, at) for check in self._spec.specs]
            self._context.recorder.record(RoundChecked(all(results)))
            self._rounds += 1
        except Cancelled:
            self._dropped = True

    def _check(self, check: Check, at: int) -> bool:
        name = check.name or check.query
        try:
            series = self._context.cancel.interruptible(partial(self._spec.series, check, at))
            passed, message = judge(series, check.operator.symbol, check.threshold, check.on_no_data)
        except Cancelled:
            raise
        except Exception as error:
            passed, message = False, explain(error)
        self._context.recorder.record(CheckMade(name, "testing", passed, message))
        if not passed:
            self._first_failure = self._first_failure or f"the check {name} failed: {message}"
        return passed
