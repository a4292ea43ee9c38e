"""Runs a scenario's ticks on its schedule."""

import time
from itertools import count

from krkn_plugins.model.errors import Cancelled
from krkn_plugins.model.events import ScenarioEnded, ScenarioStarted, TickEnded
from krkn_plugins.model.verdicts import Result
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.executor import Tick
from krkn_plugins.runtime.guards.decision import Memory
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.runtime.tally import Outcome, Tally


def run_scenario(scenario: Scenario, context: Context, presence: Presence) -> Result:
    spec, options, recorder = scenario.spec, context.options, context.recorder
    recorder.record(ScenarioStarted(spec.rhythm, spec.dry_run or options.dry_run))
    tally = Tally()
    aborted_by = None
    try:
        _run_ticks(scenario, context, presence, tally)
    except Cancelled as cancelled:
        # A signal is the only end that an unbounded schedule has.
        unbounded = spec.repeats and not options.ticks and not options.run_for
        aborted_by = None if unbounded and context.cancel.by_signal else str(cancelled)
    result = tally.result(aborted_by)
    recorder.record(ScenarioEnded(*result))
    return result


def _run_ticks(scenario: Scenario, context: Context, presence: Presence, tally: Tally) -> None:
    spec, options = scenario.spec, context.options
    memory = Memory.of(scenario, context.seed)
    # Cron follows the calendar; an interval must not jump when the clock is set.
    clock = time.time if spec.cron else time.monotonic
    origin = clock()
    period = None
    for number in range(1, options.ticks + 1) if options.ticks else count(1):
        period = spec.next_period(origin, period, clock())
        if period is None or (options.run_for and period - origin + spec.head_start >= options.run_for):
            return
        context.cancel.sleep(period - clock())
        tick = Tick(scenario, context, presence, memory).run()
        tally.add(tick)
        if tick.outcome is not Outcome.NOT_STARTED:
            context.recorder.record(TickEnded(number, tick.outcome.verdict, tick.message))
        if tick.outcome in (Outcome.CUT_SHORT, Outcome.NOT_STARTED):
            context.cancel.check()
        if tick.outcome is Outcome.DIRTY:
            return  # No more faults on top of one that stays.
