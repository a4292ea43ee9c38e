"""Takes users through their login and the steps."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from krkn_plugins.base import clock
from krkn_plugins.load.client import Cause, Ending, LoadSpec, Reply
from krkn_plugins.load.http_connections import Answer, HttpConnections
from krkn_plugins.load.journey.answers import (
    LARGEST_ANSWER,
    WRONG_CONTENT,
    WRONG_STATUS,
    Reading,
    Unexpected,
    bytes_to_keep,
)
from krkn_plugins.load.journey.read_back import Reader
from krkn_plugins.load.journey.requests import Headers, StepRequest, UnfitValue, names_of, reveal_template
from krkn_plugins.load.journey.secrets import texts_in, written_secrets
from krkn_plugins.load.journey.spec import Step
from krkn_plugins.load.journey.templates import ID, Template, Values, names_in
from krkn_plugins.load.ledger import SLICE_SECONDS, StepResult
from krkn_plugins.load.redirects import REDIRECTS, Request, is_a_usual_login_page, may_lead_to_a_login_page
from krkn_plugins.load.statuses import statuses_in
from krkn_plugins.load.writes.history import Fate, WriteLog
from krkn_plugins.load.writes.ids import Tally
from krkn_plugins.load.writes.spec import ReadBack
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.runtime.secret_values import reveal

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1
_TIMED_OUT = Answer(Reply(Ending.UNKNOWN, "timeout", Cause.TIMEOUT))
_LOGGED_OUT = Reply(Ending.FAILED, "4xx", "401")
_MOST_LOGOUTS_AT_FIRST = 1
# With 0, nothing was sent. A 409 or a 429 may be the answer to a proxy's second try.
_STORED_NOTHING = (0, 400, 401, 403, 404, 405, 413, 415, 422)
_REFUSALS = ("400", "401", "403", "422", "423", WRONG_CONTENT, WRONG_STATUS)


@dataclass
class _Step:
    name: str
    spec: Step
    request_with: Callable[[Values], Request]
    is_a_login: bool = False
    login_pages: Collection[str] | None = None
    """A redirect to one of these, or to a usual one, means that the user is not logged in. None if none does."""
    error: tuple[float, str, str] = (0, "", "")
    """The latest that was worded: its time, its cause and its words."""

    def __post_init__(self) -> None:
        statuses = statuses_in(self.spec.expect.status) if self.spec.expect.status else frozenset()
        self.follows, self.keep = statuses.isdisjoint(REDIRECTS), bytes_to_keep(self.spec)
        self.needs = {name for _, data in self.spec.variables_used(reveal_template) for name in names_in(data)}

    def is_a_login_page(self, url: str) -> bool:
        return self.login_pages is not None and (urlsplit(url).path in self.login_pages or is_a_usual_login_page(url))


@dataclass
class _User:
    logging_in: asyncio.Lock = field(default_factory=asyncio.Lock)
    logins: int = 0
    values: dict[str, Any] = field(default_factory=dict)
    """What its last login captured."""
    earlier_values: dict[str, Any] = field(default_factory=dict)


@dataclass
class _Trip:
    """One journey of one user."""

    user: int
    values: dict[str, Any]
    login: int = 0
    """The number of the user's login that it goes on."""
    results: list[StepResult] = field(default_factory=list)
    slowest_request: float = 0
    has_written: bool = False
    fate: Fate = Fate.REFUSED
    """Of its write, unless that is acknowledged."""
    acknowledge: Callable[[], None] = lambda: None


class Journey:
    def __init__(self, spec: LoadSpec, base: Request) -> None:
        """`base` is the load's one request, which stands in for `steps` if there are none."""
        self._timeout, self._keeps_going, shared = spec.request_timeout, spec.keep_going, Headers(spec.headers)
        self._variables = {name: reveal(each) for name, each in spec.values.items()}
        given = [*spec.login, *spec.steps]
        requests = [StepRequest(each, base, shared) for each in given]
        self._login, self._steps = list[_Step](), list[_Step]()
        # What a login reads after it has sent its credentials is behind the login.
        last_write = max((number for number, each in enumerate(spec.login, 1) if not each.method.only_reads), default=0)
        pages = {each.plain_path for each in requests[:last_write]} - {"/"}
        for name, step, request in zip(names_of(given), given, requests, strict=True):
            if len(self._login) < len(spec.login):
                own = None if step.method.only_reads else {request.plain_path} - {"/"}
                self._login.append(_Step(name, step, request.with_values, True, own))
            else:
                is_meant = request.plain_path in pages or may_lead_to_a_login_page(request.plain_path)
                self._steps.append(_Step(name, step, request.with_values, False, None if is_meant else pages))

        def only_request(values: Values) -> Request:
            return base._replace(headers=shared.over(base.headers, values))

        if not spec.steps:
            only = Step(method=spec.requests.method, path=Template("text", "/", is_literal=False))
            self._steps.append(_Step("request", only, only_request, False, pages))
        self._needed_by_all = set(names_in(list(map(reveal_template, spec.headers.values()))))
        self._secrets = [*written_secrets(spec, base.url)]
        self._writing_step, self._read_back = spec.writes and spec.writes.step, None
        if (read_back := spec.read_back) and not read_back.exec:
            requests.append(StepRequest(read_back, base, shared))
            self._read_back = _Step("readBack", read_back, requests[-1].with_values, False, pages)
            self._read_back.keep = LARGEST_ANSWER
        self.connections = HttpConnections(spec, [base.url, *(each.origin for each in requests)], keeps_cookies=True)
        self._users = defaultdict[int, _User](_User)
        self._first_login = asyncio.Lock()
        self._has_logged_in, self._has_worked, self._logouts = False, False, 0
        self._refusal: Reply | None = None
        """A login that is wrong from the start is not sent again, since that could lock the account."""

    async def make(self, user: int, writes: WriteLog | None = None) -> Reply:
        trip = _Trip(user, self._variables | {ID: str(uuid4())})
        if not writes:
            return await self._make(trip)
        number = writes.begin()
        trip.values[ID], trip.acknowledge = writes.ids.of(number), partial(writes.end, number, Fate.ACKNOWLEDGED)
        try:
            return await self._make(trip)
        finally:
            writes.end(number, trip.fate)

    async def read_back(self, tally: Tally, markers: Sequence[str], writes: int) -> None:
        """As the first user. There is nothing to do if a command reads them."""
        if not (step := self._read_back):
            return
        assert isinstance(step.spec, ReadBack)
        trip = _Trip(0, self._variables | {ID: str(uuid4())})

        async def ask(values: Values, link: str) -> Reading:
            login = trip.login
            answer = await self._send(step, replace(trip, values=trip.values | dict(values)), link)
            if answer.status == 401 and self._login:
                trip.login = login
                await self._log_in(trip)
                answer = await self._send(step, replace(trip, values=trip.values | dict(values)), link)
            if step.is_a_login_page(answer.redirected_to):
                raise Unexpected(_LOGGED_OUT)
            return Reading(step.spec, answer, trip.values | dict(values))

        try:
            await self._log_in(trip)
            await Reader(step.spec, step.needs, ask, partial(self._told, step, trip)).read(tally, markers, writes)
        except Unexpected as error:
            raise ChaosError(f"readBack failed: {error.why or error.reply.cause}") from None

    async def _make(self, trip: _Trip) -> Reply:
        reply = Reply(Ending.OK, "2xx")
        try:
            await self._log_in(trip)
            await self._take_the_steps(trip)
        except Unexpected as error:
            reply = error.reply._replace(ending=Ending.UNKNOWN) if trip.has_written else error.reply
        return reply._replace(steps=trip.results, slowest_request=trip.slowest_request)

    async def _take_the_steps(self, trip: _Trip) -> None:
        errors, has_lost_a_write, lost_values = list[Unexpected](), False, set[str]()
        for step in self._steps:
            may_follow_an_error = not step.spec.within and (step.spec.method.only_reads or not has_lost_a_write)
            if not errors or (may_follow_an_error and lost_values.isdisjoint(step.needs | self._needed_by_all)):
                try:
                    await self._take(step, trip)
                    continue
                except Unexpected as error:
                    errors.append(error)
                    if not (self._keeps_going and error.reply.status in ("5xx", "timeout", "error")):
                        break
            has_lost_a_write |= not step.spec.method.only_reads
            lost_values |= step.spec.capture.keys()
        if errors:
            raise errors[0]
        self._has_worked = True

    async def _log_in(self, trip: _Trip) -> None:
        """Unless the user has a later login than the one that the trip goes on."""
        if not self._login:
            return
        user = self._users[trip.user]
        async with user.logging_in:
            if user.logins == trip.login:
                async with asyncio.Lock() if self._has_logged_in else self._first_login:
                    await self._send_login(trip, user)
        trip.login = user.logins
        trip.values |= user.values

    async def _send_login(self, trip: _Trip, user: _User) -> None:
        if self._refusal:
            raise Unexpected(self._refusal)
        names = [name for each in self._login for name in each.spec.capture]
        trip.values = self._variables | {name: value for name, value in trip.values.items() if name not in names}
        try:
            for step in self._login:
                await self._take(step, trip)
        except Unexpected as error:
            if not self._has_logged_in and error.reply.cause in _REFUSALS:
                self._refusal = error.reply
            raise
        user.earlier_values = user.values
        user.values, user.logins = {name: trip.values[name] for name in names}, user.logins + 1
        self._has_logged_in = True

    async def _take(self, step: _Step, trip: _Trip) -> None:
        began, pause, may_log_in = clock.monotonic(), _FIRST_PAUSE_SECONDS, bool(self._login and not step.is_a_login)
        while True:
            reading = Reading(step.spec, Answer(_LOGGED_OUT), trip.values)
            try:
                reading = Reading(step.spec, await self._send(step, trip), trip.values)
                self._check(step, reading)
                trip.values |= reading.captured(self.connections.cookies_of(trip.user)) if step.spec.capture else {}
                break
            except Unexpected as error:
                left = began + (step.spec.within or 0) - clock.monotonic()
                # A write that was answered with a redirect may have taken effect.
                may_repeat = step.spec.method.only_reads or not reading.answer.redirected_to
                if error.reply.cause == _LOGGED_OUT.cause and may_log_in:
                    may_log_in = False
                    self._logouts += 1
                    if self._has_worked or self._logouts <= _MOST_LOGOUTS_AT_FIRST:
                        await self._log_in(trip)
                        if may_repeat:
                            continue
                    else:
                        self._refusal = error.reply
                if left <= 0 or not may_repeat or error.reply.cause == _LOGGED_OUT.cause:
                    said = self._told(step, trip, reading, error)
                    trip.results.append(StepResult(step.name, error.reply.ending, clock.monotonic() - began, said))
                    raise
            await asyncio.sleep(min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        trip.results.append(StepResult(step.name, Ending.OK, clock.monotonic() - began))
        trip.has_written |= not (step.is_a_login or step.spec.method.only_reads)
        if step.name == self._writing_step:
            trip.acknowledge()

    async def _send(self, step: _Step, trip: _Trip, link: str = "") -> Answer:
        try:
            request = step.request_with(trip.values)
        except UnfitValue as error:
            raise Unexpected(Reply(Ending.FAILED, "error", "unfit value"), f"it was not sent: {error}") from None
        request = request.following(link) if link else request
        began, fate = clock.monotonic(), trip.fate
        if step.name == self._writing_step or not (step.is_a_login or step.spec.method.only_reads):
            trip.fate = Fate.UNKNOWN
        try:
            async with asyncio.timeout(self._timeout):
                answer = await self.connections.exchange(trip.user, request, step.keep, step.follows)
            if answer.reply.ending is Ending.FAILED and answer.status in _STORED_NOTHING:
                trip.fate = fate
            return answer
        except TimeoutError:
            return _TIMED_OUT
        finally:
            trip.slowest_request = max(trip.slowest_request, clock.monotonic() - began)

    def _check(self, step: _Step, reading: Reading) -> None:
        """An app with cookies sends a user who is not logged in to its login page, which answers 200."""
        landed, expect = reading.answer.redirected_to, step.spec.expect
        if not (landed and step.is_a_login_page(landed)):
            reading.check()
            return
        if expect.contains or expect.json_values:
            with suppress(Unexpected):
                reading.check()
                return
        raise Unexpected(_LOGGED_OUT._replace(ending=Ending.UNKNOWN), "after a redirect to the login page")

    def _told(self, step: _Step, trip: _Trip, reading: Reading, error: Unexpected) -> str:
        """Masking takes time, and a slice keeps only one of these."""
        at, cause, said = step.error
        if cause != error.reply.cause or clock.monotonic() - at > SLICE_SECONDS:
            cookies = self.connections.cookies_of(trip.user)
            values = [value for name, value in trip.values.items() if name != ID]
            values += ([each.values, each.earlier_values] for each in self._users.values())
            said = reading.told(error, [*self._secrets, *texts_in(values), *cookies.values()], cookies, step.is_a_login)
            has_waited = step.spec.within and step is not self._read_back and error.reply.cause != "401"
            said = f"after {step.spec.within}, {said}" if has_waited else said
            step.error = (clock.monotonic(), error.reply.cause, said)
        return said
