"""Brackets the smallest fault that breaks a scenario's limits."""

import re
from collections.abc import Callable
from dataclasses import replace

from krkn_plugins.audit.bracket import MOST_TRIALS, Bracket, Scale, answer_of
from krkn_plugins.audit.outcome import Outcome, Stopped
from krkn_plugins.audit.trials import Trials
from krkn_plugins.authoring.kind import RunScenario, Scenario
from krkn_plugins.faults.base.context import Context
from krkn_plugins.injector.effects.shaping import bytes_a_second
from krkn_plugins.kinds.dev_demo import DevDemo
from krkn_plugins.model.errors import Cancelled, InputError
from krkn_plugins.model.events import Reported, Stage
from krkn_plugins.model.spec import parse
from krkn_plugins.model.values import Amount, Duration, Size
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import folded, suggestion
from krkn_plugins.report import shape

_MOST_CONTROLS = 6


def as_search(scenario: Scenario, vary: str) -> Scenario:
    """`vary` is FIELD=LOW..HIGH."""
    name, _, ends = vary.partition("=")
    first, dots, second = ends.partition("..")
    kind = type(scenario.spec)
    if not (first and dots and second):
        raise InputError(f"--vary: {vary!r} should be FIELD=LOW..HIGH, such as latency=10ms..2s")
    if not (key := kind.spellings().get(folded(name.strip().removeprefix("scenario.")))):
        raise InputError(f"--vary: {kind.__name__} has no field {name}; {suggestion(name, kind.spellings().values())}")
    if not scenario.has_limits or scenario.conduct:
        raise InputError(f"{scenario.name} has no limit to break; give its load one, such as maxErrorRate: 1%")
    [attribute] = (each for each, field in kind.model_fields.items() if field.alias == key)

    def variant(text: str) -> Scenario:
        spec = parse(kind, scenario.spec.once().as_data() | {key: text}, lambda _: f"--vary {key}")
        return replace(scenario, spec=spec)

    try:
        scale = _scale_between(*(getattr(variant(each).spec, attribute) for each in (first, second)))
    except ValueError as error:
        raise InputError(f"--vary: {key} {error}") from None
    if (scale.mild > scale.harsh) != (key in shape.WORSE_WHEN_LOWER):
        scale = replace(scale, mild=scale.harsh, harsh=scale.mild)

    def conduct(owner: Scenario, context: Context, run: RunScenario) -> Result:
        def at(value: float) -> Scenario:
            """A namespace that is named by a list or a pattern is known only now."""
            return variant(scale.text_of(value)).part_in(owner.namespace)

        return _Search(Bracket(key, scale), at, Trials(owner, context, run)).run()

    # The run's rights and flags are checked against the harshest.
    harshest = variant(scale.text_of(scale.harsh))
    return replace(harshest, conduct=conduct, why_one_namespace="a search takes one namespace")


def _scale_between(mild: object, harsh: object) -> Scale:
    """From two values as the kind has read them. Raises ValueError unless they are numbers of one sort."""
    (first, form, step), (second, other_form, _) = _read(mild), _read(harsh)
    if form != other_form or first == second:
        raise ValueError("needs two different values of the same sort")
    if isinstance(mild, Duration):
        return Scale(first, second, lambda value: str(Duration(value)), step)
    return Scale(first, second, lambda value: form.format(int(value) if value == int(value) else value), step)


def _read(value: object) -> tuple[float, str, float]:
    if isinstance(value, Amount):
        return value.number, "{}%" if value.percent else "{}", 1
    if isinstance(value, Duration):
        return float(value), "{}s", 0.001
    if isinstance(value, Size) or type(value) is int:
        return int(value), "{}", 1
    if isinstance(value, float):
        return value, "{}", 0.1
    if isinstance(value, str) and re.fullmatch(r"[0-9.]+([kmgt]i?)?(bit|bps)", value):
        return bytes_a_second(value), "{}bps", 1
    raise ValueError("is not a number")


class _Search:
    def __init__(self, bracket: Bracket, at: Callable[[float], Scenario], trials: Trials) -> None:
        self._bracket, self._at, self._trials, self._tried = bracket, at, trials, bracket.tried
        self._may_be_unwell = False

    def run(self) -> Result:
        try:
            self._require_health(1, "the limits are broken with no fault at all")
            self._narrow()
            self._await_recovery()
            result = self._bracket.result()
        except Stopped as stopped:
            result = stopped.result
        except Cancelled as cancelled:
            result = Result(Verdict.ABORTED, f"ended early by {cancelled}")
        holds, breaks = self._bracket.ends()
        found = shape.Search(field=self._bracket.key, holds=holds, breaks=breaks, trials=self._tried)
        self._trials.context.recorder.record(Reported("search", dict(found)))
        return result

    def _narrow(self) -> None:
        while (value := self._bracket.next_value()) is not None and len(self._tried) < MOST_TRIALS:
            if not (self._try(value) or (len(self._tried) < MOST_TRIALS and self._try(value))):
                raise Stopped(Verdict.INCONCLUSIVE, f"at {self._bracket.shown(value)}, {self._tried[-1]['message']}")

    def _try(self, value: float) -> bool:
        """Whether it gave an answer."""
        self._await_recovery()
        record, shown = self._trials.run(self._at(value)), self._bracket.shown(value)
        outcome = Outcome(record)
        if not (record.hits or outcome.trouble_before):
            raise Stopped(Verdict.INCONCLUSIVE, f"at {shown} no fault was injected: {record.message}")
        answer, during = answer_of(outcome), outcome.traffic(Stage.DURING)
        self._may_be_unwell = answer != "holds" and not _ended_well(outcome)
        self._tried.append(
            shape.SearchTrial(
                value=value,
                shown=self._bracket.scale.text_of(value),
                outcome=answer,
                message=record.message,
                scenario=record.subject.name,
                p99=during.percentile(0.99),
                errorRate=during.errors / max(1, during.requests) if record.load else None,
            )
        )
        progress = f"trial {len(self._tried)} of at most {MOST_TRIALS}"
        self._trials.context.recorder.note(f"{progress}: {shown} {answer}: {record.message}")
        return answer != "unclear"

    def _await_recovery(self) -> None:
        if self._may_be_unwell:
            self._require_health(_MOST_CONTROLS, f"the app did not recover from {self._tried[-1]['shown']}")
            self._may_be_unwell = False

    def _require_health(self, tries: int, otherwise: str) -> None:
        control = replace(self._at(self._bracket.scale.mild), name="control", spec=DevDemo(when="once"))
        for _ in range(tries):
            if (record := self._trials.run(control)).verdict is Verdict.PASSED:
                return
        raise Stopped(Verdict.INCONCLUSIVE, f"{otherwise}: {record.message}")


def _ended_well(outcome: Outcome) -> bool:
    recovered = all(each.recovery for each in outcome.record.hits) and outcome.traffic(Stage.AFTER).requests > 0
    return recovered and outcome.is_complete and not any(each["errors"] for each in outcome.slices()[-4:])
