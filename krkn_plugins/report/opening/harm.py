"""What users would have seen, and what became of their data."""

from collections.abc import Iterator, Sequence

from krkn_plugins.model.verdicts import Verdict
from krkn_plugins.report import shape
from krkn_plugins.report.html.units import duration, share
from krkn_plugins.report.opening.phrases import amount, operations, sentence, were
from krkn_plugins.report.opening.run import RunFacts, faults_of, name_of

# Each single error is an outage too.
_SHORTEST_OUTAGE = 0.25


def _load(scenario: shape.Scenario) -> shape.Load:
    assert scenario["load"]
    return scenario["load"]


def _judged(scenario: shape.Scenario) -> list[shape.Traffic]:
    """What was sent before the fault would only water its errors down."""
    load = _load(scenario)
    return [load["during"], load["after"]] if faults_of(scenario) else [load["total"]]


def _counts(scenario: shape.Scenario) -> tuple[int, int]:
    stages = _judged(scenario)
    return sum(each["errors"] for each in stages), sum(each["requests"] for each in stages)


def error_rate(scenario: shape.Scenario) -> float:
    errors, sent = _counts(scenario)
    return errors / max(sent, 1)


def _outage(scenario: shape.Scenario) -> float:
    load = _load(scenario)
    return max([load.get("longestOutage", 0), *(each["seconds"] for each in load["outages"])])


def _slowest(scenario: shape.Scenario) -> float:
    return max(each["max"] or 0 for each in _judged(scenario))


def _failures(errors: int, sent: int, load: shape.Load) -> str:
    if not sent:
        return "no test traffic was measured"
    if not errors:
        return f"none of {operations(sent, load)} failed"
    return f"{errors:,} of {operations(sent, load)} failed ({share(errors, sent)})"


def worst_failures(run: RunFacts) -> str:
    """Empty if nothing failed."""
    failing = [each for each in run.loaded if _load(each)["total"]["errors"]]
    if not failing:
        return ""
    worst = max(failing, key=error_rate)
    if not error_rate(worst):
        return "some of its traffic failed before a fault"
    return _failures(*_counts(worst), _load(worst)) + f" in {_place(worst, run)}" * (len(run.measured) > 1)


def what_users_saw(run: RunFacts) -> Iterator[str]:
    if not run.loaded:
        if run.may_have_faults or run.verdict == Verdict.DIRTY:
            yield "Nobody knows, since no test traffic was measured."
        else:
            yield "Nobody knows what a fault would do to them, since none was injected."
        return
    proofs = {each.get("scenario") for each in run.findings("proved")}
    proving = [each for each in run.loaded if "trialOf" in each and each["name"] in proofs]
    # An audit breaks things on purpose, so the errors of its other trials are no weakness.
    if proving and not run.plain:
        yield from _of_the_worst(proving, run, "in the trials that proved a weakness, ")
    else:
        yield from _of_the_worst(run.loaded, run)
    if run.is_audit and not proofs and any(_counts(each)[0] for each in run.loaded if "trialOf" in each):
        yield "The trials break things on purpose, and none of their errors proved a weakness."
    if any(each["verdict"] == Verdict.INCONCLUSIVE for each in run.plain if each["load"]):
        yield "Since the test was inconclusive, a real fault may do more harm than that."


def _place(scenario: shape.Scenario, run: RunFacts) -> str:
    if "trialOf" not in scenario:
        return "an earlier attempt of " * scenario["retried"] + name_of(scenario)
    for proof in run.findings("proved"):
        if proof.get("scenario") == scenario["name"]:
            return f"a trial on {proof['workload']}"
    for trial in run.search["trials"] if run.search else ():
        if trial["scenario"] == scenario["name"]:
            return f"the trial with {trial['shown']}"
    return "one trial"


def _of_the_worst(scenarios: Sequence[shape.Scenario], run: RunFacts, among: str = "") -> Iterator[str]:
    worst, slowest, longest = (max(scenarios, key=key) for key in (error_rate, _slowest, _outage))
    load, (errors, sent) = _load(worst), _counts(worst)

    def elsewhere(scenario: shape.Scenario) -> str:
        if scenario is worst or not errors:
            return ""
        return ", in another trial" if "trialOf" in scenario and not run.search else f", in {_place(scenario, run)}"

    if len(run.measured) == 1 and run.plain:
        yield sentence("from the start of the fault on, " * bool(faults_of(worst)) + _failures(errors, sent, load))
    elif len(scenarios) == 1:
        yield sentence(f"in {_place(worst, run)}, {_failures(errors, sent, load)}")
    elif errors:
        yield sentence(f"{among}the worst result came from {_place(worst, run)}: {_failures(errors, sent, load)}")
    elif len({_load(each).get("counts") for each in scenarios}) == 1:
        yield sentence(among + _failures(0, sum(_counts(each)[1] for each in scenarios), load))
    else:
        yield sentence(f"{among}none of the test traffic failed")
    if worst["ticks"] > 1 and (tick := load.get("worstTick")) and tick["errors"]:
        yield sentence(f"in the worst round, {_failures(tick['errors'], tick['requests'], load)}")
    if early := [_load(each) for each in scenarios if faults_of(each) and _load(each)["before"]["errors"]]:
        most = max(early, key=lambda each: each["before"]["errors"])
        yield f"Even before a fault, {operations(most['before']['errors'], most)} had failed."
    if seconds := _slowest(slowest):
        took = duration(seconds) + elsewhere(slowest)
        if any(stage.get("timedOut") or stage["cutOff"] for each in scenarios for stage in _judged(each)):
            took = f"at least {took}, since some got no answer before the test stopped waiting"
        yield f"The slowest took {took}."
    if _outage(longest) >= _SHORTEST_OUTAGE:
        lasted = duration(_outage(longest)) + elsewhere(longest)
        if any(_load(each).get("unendedOutage", 0) >= _SHORTEST_OUTAGE for each in scenarios):
            lasted = f"at least {lasted}, and the app was still failing when the test traffic stopped"
        yield f"The longest time with no successful answer was {lasted}."


def what_became_of_data(run: RunFacts) -> Iterator[str]:
    if not run.writes:
        yield "Loss of data was not checked."
        return
    sure = [each for each in run.writes if each["lost"] is not None and (each["lost"] or not each["doubt"])]
    confirmed = amount(sum(each["acknowledged"] for each in sure), "write")
    if run.lost:
        yield f"Yes. Of {confirmed} that the app had confirmed, {run.lost:,} {were(run.lost)} lost."
        if seconds := max(each["secondsLost"] or 0 for each in sure):
            at_worst = " at worst" * (len(sure) > 1 or any(each["ticks"] > 1 for each in run.measured))
            yield f"That is {duration(seconds)} of the app's work{at_worst}."
    if doubtful := [each for each in run.writes if each["doubt"] or each["lost"] is None]:
        whether = "more" if run.lost else "any"
        yield sentence(f"nobody knows whether {whether} was lost: {doubtful[0]['doubt'] or 'it was not read back'}")
    elif not run.lost:
        yield f"None of the {confirmed} that the app had confirmed was lost."
    for count, what in (
        (sum(each["duplicated"] or 0 for each in run.writes), "more than once"),
        (sum(each["refusedButPresent"] or 0 for each in run.writes), "after the app had reported a failure"),
        (sum(each["unexpected"] or 0 for each in run.writes), "without having been sent"),
    ):
        if count:
            yield f"{amount(count, 'write')} {were(count)} stored {what}."


def harm_in_brief(scenario: shape.Scenario) -> Iterator[str]:
    if (load := scenario["load"]) and load["total"]["requests"]:
        yield sentence(_failures(*_counts(scenario), load))
    if "writes" in scenario and (lost := scenario["writes"]["lost"]):
        yield f"{amount(lost, 'confirmed write')} {were(lost)} lost."
