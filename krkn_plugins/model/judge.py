"""The one place where verdicts are decided: of a tick, a scenario, a workflow and a run."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.measurements import EarlyEnd, FaultMeasurement, FaultState, Measurements, Needs, WaveMeasurement
from krkn_plugins.model.values import Duration
from krkn_plugins.model.verdicts import Outcome, Phase, Result, TickResult, Verdict, worst
from krkn_plugins.model.words import counted, some

# Requests and container starts take time, so no fault lasts exactly its duration.
TOLERANCE_SECONDS = 1
_EARLY_ENDS = {EarlyEnd.RESTARTED: "was restarted", EarlyEnd.FINISHED: "finished its work"}
_SEND_TRAFFIC = "send it traffic with a `load` that has `from: cluster`, or aim it at what the app really uses"
_ADVICE_IF_IDLE = {
    Needs.TIME: "no pod was seen to go in that time, so give a longer duration",
    Needs.TRAFFIC: _SEND_TRAFFIC,
    Needs.REQUESTS: _SEND_TRAFFIC,
    Needs.ROOM: "the container or its node had no room for it, so give a longer duration or a smaller stress",
    Needs.FREE_SPACE: "only a volume that it fills makes writes fail; IoFault with `error: ENOSPC` fails them on any",
    Needs.FILE_CALLS: "send a `load` that makes the app use those files; mmap and io_uring are out of its reach",
}


def judge_tick(measured: Measurements) -> TickResult:
    if leftovers := [fault.leftover for fault in measured.faults if fault.leftover] + measured.leftovers:
        return TickResult(Outcome.DIRTY, "; ".join(leftovers))
    own = measured.overruled or _judge_faults(measured)
    if own.outcome in (Outcome.DIRTY, Outcome.FAILED):
        return own
    if measured.failed_checks:
        return TickResult(Outcome.FAILED, some(measured.failed_checks, 3))
    if measured.breaches:
        return TickResult(Outcome.BREACHED, "; ".join(measured.breaches))
    doubted = measured.doubts and own.outcome is Outcome.PASSED
    return TickResult(Outcome.INCONCLUSIVE, some(measured.doubts, 3)) if doubted else own


def _judge_faults(measured: Measurements) -> TickResult:
    waves, hit = measured.waves, len(measured.started)
    if failures := measured.errors + [each for wave in waves for each in _failures(wave)]:
        return TickResult(Outcome.FAILED, some(failures, 3))
    if measured.stopped_by:
        touched = hit or any(fault.state is FaultState.UNKNOWN for fault in measured.faults)
        return TickResult(Outcome.CUT_SHORT if touched else Outcome.NOT_STARTED, f"ended by {measured.stopped_by}")
    if not hit:
        return _without_fault(measured)
    if doubts := [each for wave in waves for each in _doubts(wave)]:
        return TickResult(Outcome.INCONCLUSIVE, some(doubts, 3))
    # A cordon by itself tests nothing.
    removals = [fault for fault in measured.started if fault.target.kind != "Node"]
    if removals and all(fault.gone_for_good for fault in removals) and not measured.is_checked:
        gone = some((str(fault.target) for fault in removals), 3)
        advice = "give the scenario a `load` with a limit, or a check"
        return TickResult(Outcome.INCONCLUSIVE, f"no controller replaces {gone}, and nothing checked the app; {advice}")
    message = f"hit {counted(hit, 'target')}"
    if measured.is_short:
        message += f", though count is {measured.count}"
    if remarks := measured.remarks + [each for wave in waves for each in _remarks(wave)]:
        message += f"; {some(dict.fromkeys(remarks), 3)}"
    return TickResult(Outcome.PASSED, message)


def _without_fault(measured: Measurements) -> TickResult:
    if measured.observation:
        return TickResult(Outcome.DRY_RUN if measured.dry_run else Outcome.PASSED, measured.observation)
    if measured.held_back:
        return TickResult(Outcome.HELD_BACK, some(measured.held_back, 3))
    return TickResult(Outcome.NO_TARGET, measured.no_target or "no fault was started")


def _failures(wave: WaveMeasurement) -> Iterator[str]:
    timeout = Duration(wave.recovery_timeout)
    for fault in wave.faults:
        if fault.flaw:
            yield f"the {fault} did not hold: {fault.flaw}"
        # The kubelet counts a restart only once the new container has started.
        restarts = fault.restarts or "had a container end" * (fault.early_end is EarlyEnd.RESTARTED)
        if restarts and not wave.allows_restarts:
            yield f"{fault.target} {restarts}; `allowRestarts: true` would accept that"
        if fault.not_recovered:
            yield f"{fault.target} did not recover within {timeout}: {fault.not_recovered}"
        elif (seconds := fault.recovered_after or 0) > timeout:
            yield f"{fault.target} did not recover within {timeout}: it took {seconds:.2f}s"
        if wave.max_duration is not None and (fault.held_for or 0) > wave.max_duration and _overrun(fault, wave):
            yield f"{_overrun(fault, wave)}, and so past the policy's maxDuration {Duration(wave.max_duration)}"


def _doubts(wave: WaveMeasurement) -> Iterator[str]:
    """Why the app having come through proves nothing."""
    held = _held(wave)
    first = [fault for fault in held if not fault.joined]
    for fault in held:
        short = not fault.joined and fault.held_for is not None and fault.held_for < wave.hold - TOLERANCE_SECONDS
        if fault.needs is Needs.ROOM and fault.effect and fault.effect.missed and not fault.early_end:
            advice = "its node had no CPU to spare, so try it on a quieter one, or raise the container's CPU request"
            yield f"the {fault} proves little: {fault.effect}; {advice}"
        if fault.early_end is EarlyEnd.NO_ROOM:
            yield f"{fault.target} ran short and ended the {fault.action} {_after(fault, wave)}; ask for less"
        if fault.early_end is EarlyEnd.UNDONE_BY_OTHERS or (short and not fault.early_end):
            advice = "pause whatever reconciles it, such as an autoscaler or a GitOps tool"
            yield f"{fault.ended_by or 'someone else'} undid the {fault} {_after(fault, wave)}; {advice}"
    if held and all(fault.early_end is EarlyEnd.TARGET_GONE and _was_brief(fault, wave) for fault in held):
        last = max(held, key=lambda fault: fault.ended_at or 0)
        yield f"{last.target} went away during the fault, {_after(last, wave)}, and no other target had it"
    elif len(first) > 1 and not _were_together(first, wave.hold):
        together = f"for only {max(0, _together(first)):.2f}s of {Duration(wave.hold)}"
        yield f"its {len(first)} targets had the fault together {together}; give a longer duration"
    elif (idle := _idle(held)) and all(fault in idle or not fault.effect for fault in held):
        # An HttpFault may have ended connections all the same, which its effect then lists.
        lack = "matched no request" if idle[0].needs is Needs.REQUESTS else "had no effect"
        yield f"the {some(map(str, idle), 3)} {lack}: {idle[0].effect}; {_ADVICE_IF_IDLE[idle[0].needs]}"
    for fault in wave.faults:
        if fault.recovery_unseen:
            yield f"the recovery of {fault.target} was not seen: {fault.recovery_unseen}"


def _remarks(wave: WaveMeasurement) -> Iterator[str]:
    held = _held(wave)
    if not wave.recovery_timeout:
        yield "recovery was not awaited"
    if gone := [str(each.target) for each in wave.faults if each.gone_for_good]:
        yield f"no controller replaces {some(gone, 3)}"
    if idle := _idle(held):
        yield f"it had no effect on {some((str(each.target) for each in idle), 3)}"
    if joined := [str(each.target) for each in held if each.joined]:
        yield f"{some(joined, 3)} got it later"
    elif len(held) > 1 and (together := _together(held)) < wave.hold:
        yield f"they had the fault together for {together:.2f}s"
    for fault in held:
        if fault.early_end:
            what = _EARLY_ENDS.get(fault.early_end, "went away")
            yield f"{fault.target} {what} during the fault, {_after(fault, wave)}"
    yield from filter(None, (_overrun(fault, wave) for fault in held))


def _idle(held: Sequence[FaultMeasurement]) -> list[FaultMeasurement]:
    return [fault for fault in held if fault.effect and not fault.is_felt and not fault.early_end]


def _held(wave: WaveMeasurement) -> list[FaultMeasurement]:
    return [fault for fault in wave.faults if fault.started_at is not None and fault.lifetime.is_held]


def _together(held: Sequence[FaultMeasurement]) -> float:
    return min(fault.ended_at or math.inf for fault in held) - max(fault.started_at or 0 for fault in held)


def _were_together(held: Sequence[FaultMeasurement], hold: float) -> bool:
    """All of them at some moment, and those that stayed for at least half of the time."""
    stayed = [fault for fault in held if not fault.early_end]
    return _together(held) > 0 and (not stayed or _together(stayed) >= hold / 2)


def _was_brief(fault: FaultMeasurement, wave: WaveMeasurement) -> bool:
    return fault.lifetime is Lifetime.WORKFLOW or (fault.held_for or 0) <= wave.hold / 2


def _overrun(fault: FaultMeasurement, wave: WaveMeasurement) -> str | None:
    if (over := (fault.held_for or 0) - wave.hold) <= TOLERANCE_SECONDS:
        return None
    return f"the {fault} was lifted {over:.1f}s late, after {fault.held_for:.1f}s"


def _after(fault: FaultMeasurement, wave: WaveMeasurement) -> str:
    return f"after {fault.held_for:.2f}s of {Duration(wave.hold)}"


class Tally:
    """A scenario's ticks, in memory that does not grow."""

    def __init__(self) -> None:
        self.counts: Counter[Outcome] = Counter()
        self.first_message: dict[Outcome, str] = {}

    def add(self, tick: TickResult) -> None:
        self.counts[tick.outcome] += 1
        self.first_message.setdefault(tick.outcome, tick.message)


def judge_scenario(tally: Tally, aborted_by: str | None, later: Sequence[Result] = ()) -> Result:
    """`later` is what its middlewares found in the background."""
    results = [_judge_ticks(tally, aborted_by), *later]
    verdict = worst(each.verdict for each in results)
    return Result(verdict, "; ".join(each.message for each in results if each.verdict is verdict))


def _judge_ticks(tally: Tally, aborted_by: str | None) -> Result:
    counts = tally.counts
    if aborted_by and not (counts[Outcome.FAILED] or counts[Outcome.DIRTY]):
        return Result(Verdict.ABORTED, f"ended early by {aborted_by}")
    ticks = counts.total() - counts[Outcome.NOT_STARTED]
    if not ticks:
        return Result(Verdict.SKIPPED, "it ended before its first tick")
    deciding = next(outcome for outcome in Outcome if counts[outcome])
    message = tally.first_message[deciding]
    if ticks > 1:
        message = f"{counts[deciding]} of {counted(ticks, 'tick')}: {message}"
    if counts[Outcome.CUT_SHORT]:
        message += "; the last tick ended before its recovery was seen"
    return Result(deciding.verdict, message)


def judge_held_faults(faults: Mapping[FaultMeasurement, float | None]) -> Result | None:
    """Of those that a workflow held until its end, each with its policies' `maxDuration`. None if all is well."""
    if leftovers := [fault.leftover for fault in faults if fault.leftover]:
        return Result(Verdict.DIRTY, "; ".join(leftovers))
    overruns = [
        f"the {fault} was held for {fault.held_for:.1f}s, and so past the policy's maxDuration {Duration(limit)}"
        for fault, limit in faults.items()
        if limit is not None and (fault.held_for or 0) > limit + TOLERANCE_SECONDS
    ]
    if overruns:
        return Result(Verdict.FAILED, some(overruns, 3))
    early = [
        f"the {each} ended after {each.held_for:.2f}s, before the workflow did" for each in faults if each.early_end
    ]
    return Result(Verdict.INCONCLUSIVE, some(early, 3)) if early else None


def judge_workflow(phase: Phase, parts: Iterable[Verdict | None], dry_run: bool = False) -> Verdict:
    """`parts` are the verdicts of its steps and of its end. One that has not ended was left to another process."""
    by_phase = {Phase.COMPLETED: Verdict.SKIPPED if dry_run else Verdict.PASSED, Phase.FAILED: Verdict.FAILED}
    return worst([by_phase.get(phase, Verdict.ABORTED), *filter(None, parts)])


def judge_run(parts: Sequence[Result]) -> Result:
    """That of its worst part. Workflows come after their steps, and speak for a run that passed."""
    verdict = worst(part.verdict for part in parts)
    deciding = [part for part in parts if part.verdict is verdict]
    return deciding[-1] if verdict is Verdict.PASSED else deciding[0]


def fails_the_run(verdict: Verdict, strict: bool, dry_run: bool, has_limits: bool) -> bool:
    """Whether a part with this verdict makes the exit status 1."""
    if verdict is Verdict.INCONCLUSIVE:
        return strict or has_limits
    return (strict and not dry_run) if verdict is Verdict.SKIPPED else verdict is not Verdict.PASSED
