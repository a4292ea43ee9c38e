"""Runs a scenario's ticks on its schedule, inside its middlewares."""

from collections.abc import Sequence
from functools import partial
from itertools import count

from krkn_plugins.base import clock
from krkn_plugins.model.errors import Cancelled, explain
from krkn_plugins.model.events import ScenarioEnded, ScenarioStarted, TickEnded
from krkn_plugins.model.verdicts import Result, worst
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.executor import Tick
from krkn_plugins.runtime.guards.decision import Memory
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.runtime.middleware import Inner, TickScope, Wrapper
from krkn_plugins.runtime.tally import Outcome, Tally, TickResult


def run_scenario(scenario: Scenario, context: Context, presence: Presence) -> Result:
    spec, recorder, cancel = scenario.spec, context.recorder, context.cancel
    dry_run, endless = spec.dry_run or context.options.dry_run, spec.is_endless(context.options)
    recorder.record(ScenarioStarted(spec.rhythm, dry_run, endless, spec.interval, str(spec.cron or "")))
    wrappers = [each.wrapper(context, dry_run) for each in scenario.middlewares]
    tally = Tally()
    aborted_by = None
    try:
        _run_ticks(scenario, context, _wrapped(scenario, presence, context.seed, wrappers), tally)
    except Cancelled as cancelled:
        # A signal is the only end that an unbounded schedule has.
        aborted_by = None if endless and cancel.by_signal else str(cancelled)
    results = [tally.result(aborted_by), *filter(None, [each.drain() for each in reversed(wrappers)])]
    verdict = worst(each.verdict for each in results)
    result = Result(verdict, "; ".join(each.message for each in results if each.verdict is verdict))
    recorder.record(ScenarioEnded(*result))
    return result


def _wrapped(scenario: Scenario, presence: Presence, seed: int, wrappers: Sequence[Wrapper]) -> Inner:
    memory = Memory.of(scenario, seed)

    def bare(scope: TickScope) -> TickResult:
        return Tick(scenario, scope, presence, memory).run()

    tick: Inner = bare
    for wrapper in reversed(wrappers):
        tick = partial(_guarded, wrapper, tick)
    return tick


def _guarded(wrapper: Wrapper, inner: Inner, scope: TickScope) -> TickResult:
    try:
        return wrapper.tick(inner, scope)
    except Cancelled as cancelled:
        return TickResult(Outcome.CUT_SHORT, f"ended by {cancelled}")
    except Exception as error:
        return TickResult(Outcome.FAILED, explain(error))


def _run_ticks(scenario: Scenario, context: Context, run_tick: Inner, tally: Tally) -> None:
    spec, options = scenario.spec, context.options
    # Cron follows the calendar; an interval must not jump when the clock is set.
    now = clock.now if spec.cron else clock.monotonic
    origin = now()
    period = None
    for number in range(1, options.ticks + 1) if options.ticks else count(1):
        period = spec.next_period(origin, period, now())
        if period is None or (options.run_for and period - origin + spec.head_start >= options.run_for):
            return
        context.cancel.sleep(period - now())
        started = clock.monotonic()
        tally.add(tick := run_tick(TickScope(context)))
        if tick.outcome is not Outcome.NOT_STARTED:
            context.recorder.record(TickEnded(number, tick.outcome.verdict, tick.message, clock.monotonic() - started))
        if tick.outcome in (Outcome.CUT_SHORT, Outcome.NOT_STARTED):
            context.cancel.check()
        if tick.outcome in (Outcome.DIRTY, Outcome.BREACHED):
            return  # No more faults on top of one that stays, or of trouble.
