"""Brackets the smallest fault that breaks a scenario's limits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile

from krkn_plugins.authoring.kind import RunScenario, Scenario
from krkn_plugins.faults.base.context import Context
from krkn_plugins.kinds.dev_demo import DevDemo
from krkn_plugins.model.errors import Cancelled, InputError
from krkn_plugins.model.events import Reported
from krkn_plugins.model.spec import parse
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.model.words import counted, folded, suggestion
from krkn_plugins.report import shape
from krkn_plugins.trials.scale import Scale
from krkn_plugins.trials.trials import Stopped, Trials

MOST_TRIALS = 12
_WORSE_WHEN_LOWER = ("rate", "replicas", "reserve", "burst")
_MOST_CONTROLS_FOR_RECOVERY = 6


def as_search(scenario: Scenario, vary: str) -> Scenario:
    """`vary` is FIELD=LOW..HIGH."""
    name, _, ends = vary.partition("=")
    first, dots, second = ends.partition("..")
    kind = type(scenario.spec)
    if not (first and dots and second):
        raise InputError(f"--vary: {vary!r} should be FIELD=LOW..HIGH, such as latency=10ms..2s")
    if not (key := kind.spellings().get(folded(name.strip().removeprefix("scenario.")))):
        raise InputError(f"--vary: {kind.__name__} has no field {name}; {suggestion(name, kind.spellings().values())}")
    if not scenario.has_limits or scenario.spec.conducts:
        raise InputError(f"{scenario.name} has no limit to break; give its load one, such as maxErrorRate: 1%")
    [attribute] = (each for each, field in kind.model_fields.items() if field.alias == key)

    def variant(text: str) -> Scenario:
        spec = parse(kind, scenario.spec.once().as_data() | {key: text}, lambda _: f"--vary {key}")
        return replace(scenario, spec=spec)

    try:
        scale = Scale.between(*(getattr(variant(each).spec, attribute) for each in (first, second)))
    except ValueError as error:
        raise InputError(f"--vary: {key} {error}") from None
    if (scale.mild > scale.harsh) != (key in _WORSE_WHEN_LOWER):
        scale = replace(scale, mild=scale.harsh, harsh=scale.mild)

    def conduct(owner: Scenario, context: Context, run: RunScenario) -> Result:
        def in_its_namespace(text: str) -> Scenario:
            """One that is named by a list or a pattern is known only now."""
            return variant(text).part_in(owner.namespace)

        return _Search(key, scale, in_its_namespace, Trials(owner, context, run)).run()

    # The run's rights and flags are checked against the harshest.
    return replace(variant(scale.text_of(scale.harsh)), conduct=conduct)


@dataclass
class _Search:
    field: str
    scale: Scale
    variant: Callable[[str], Scenario]
    trials: Trials

    def __post_init__(self) -> None:
        self._tried: list[shape.SearchTrial] = []
        self._may_be_unwell = False

    def run(self) -> Result:
        try:
            self._require_health(1, "the limits are broken with no fault at all")
            self._narrow()
            self._await_recovery()
            result = self._result()
        except Stopped as stopped:
            result = stopped.result
        except Cancelled as cancelled:
            result = Result(Verdict.ABORTED, f"ended early by {cancelled}")
        holds, breaks = self._bracket()
        found = shape.Search(field=self.field, holds=holds, breaks=breaks, trials=self._tried)
        self.trials.context.recorder.record(Reported("search", dict(found)))
        return result

    def _narrow(self) -> None:
        while (value := self._next()) is not None and len(self._tried) < MOST_TRIALS:
            if not (self._try(value) or (len(self._tried) < MOST_TRIALS and self._try(value))):
                raise Stopped(Verdict.INCONCLUSIVE, f"at {self._shown(value)}, {self._tried[-1]['message']}")

    def _next(self) -> float | None:
        holds, breaks = self._bracket()
        untried = [each for each in (self.scale.harsh, self.scale.mild) if not self._answers(each)]
        if breaks is None and self.scale.harsh in untried:
            return self.scale.harsh
        if holds is None and self.scale.mild in untried:
            return self.scale.mild
        # A value that has gone both ways is not narrowed down further.
        settled = holds is None or breaks is None or any(len({*self._answers(each)}) > 1 for each in self._values())
        if (
            not settled
            and len(self._tried) < MOST_TRIALS - 2
            and (middle := self.scale.middle(holds or 0, breaks or 0))
        ):
            return middle
        return next((each for each in (breaks, holds) if each is not None and len(self._answers(each)) < 2), None)

    def _values(self) -> list[float]:
        """From mild to harsh."""
        values = {each["value"] for each in self._tried if each["outcome"] != "unclear"}
        return sorted(values, reverse=self.scale.mild > self.scale.harsh)

    def _answers(self, value: float) -> list[str]:
        return [each["outcome"] for each in self._tried if each["value"] == value and each["outcome"] != "unclear"]

    def _bracket(self) -> tuple[float | None, float | None]:
        """The last value up to which every trial held, and the first from which every trial broke."""
        values = self._values()
        held = list(takewhile(lambda each: "breaks" not in self._answers(each), values))
        broke = list(takewhile(lambda each: "holds" not in self._answers(each), reversed(values)))
        return held[-1] if held else None, broke[-1] if broke else None

    def _try(self, value: float) -> bool:
        """Whether it gave an answer."""
        self._await_recovery()
        report = self.trials.run(self.variant(self.scale.text_of(value)))
        if not report["targets"]:
            raise Stopped(Verdict.INCONCLUSIVE, f"at {self._shown(value)} no fault was injected: {report['message']}")
        load, before = report["load"], report["load"] and report["load"]["before"]
        outcome: shape.SearchOutcome = "holds" if report["verdict"] is Verdict.PASSED else "unclear"
        blamed = not all(each["passed"] for each in report["checks"]) or report.get("diagnosis", {}).get("cause")
        if (
            report["verdict"] is Verdict.FAILED
            and blamed
            and not (before and before["errors"] > before["requests"] / 20)
        ):
            outcome = "breaks"
        self._may_be_unwell = outcome != "holds" and not (load and load["after"]["requests"] and _ended_well(report))
        self._tried.append(
            shape.SearchTrial(
                value=value,
                shown=self.scale.text_of(value),
                outcome=outcome,
                message=report["message"],
                scenario=report["name"],
                p99=load["during"]["p99"] if load else None,
                errorRate=load["during"]["errors"] / max(1, load["during"]["requests"]) if load else None,
            )
        )
        progress = f"trial {len(self._tried)} of at most {MOST_TRIALS}"
        self.trials.context.recorder.note(f"{progress}: {self._shown(value)} {outcome}: {report['message']}")
        return outcome != "unclear"

    def _await_recovery(self) -> None:
        if self._may_be_unwell:
            self._require_health(
                _MOST_CONTROLS_FOR_RECOVERY, f"the app did not recover from {self._tried[-1]['shown']}"
            )
            self._may_be_unwell = False

    def _require_health(self, tries: int, otherwise: str) -> None:
        control = replace(self.variant(self.scale.text_of(self.scale.mild)), name="control", spec=DevDemo(when="once"))
        for _ in range(tries):
            if (report := self.trials.run(control))["verdict"] is Verdict.PASSED:
                return
        raise Stopped(Verdict.INCONCLUSIVE, f"{otherwise}: {report['message']}")

    def _shown(self, value: float) -> str:
        return f"{self.field} {self.scale.text_of(value)}"

    def _result(self) -> Result:
        holds, breaks = self._bracket()
        parts = [
            *([f"the limits hold up to {self._shown(holds)}"] if holds is not None else []),
            *([f"they break from {self._shown(breaks)}"] if breaks is not None else []),
        ]
        if not parts:
            return Result(Verdict.INCONCLUSIVE, "the trials contradict each other")
        unconfirmed = any(len(self._answers(each)) < 2 for each in (holds, breaks) if each is not None)
        said = ", and ".join(parts) if holds is not None else parts[0].replace("they", "the limits")
        return Result(
            Verdict.PASSED, f"{said} ({counted(len(self._tried), 'trial')}{', not all repeated' * unconfirmed})"
        )


def _ended_well(report: shape.Scenario) -> bool:
    recovered = all(each["recoveredAfterSeconds"] is not None for each in report["targets"])
    return recovered and not any(each["errors"] for each in report["timeline"]["requests"][-4:])
