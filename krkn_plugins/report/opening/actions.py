"""What was done: by a scenario, and by each step of a workflow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krkn_plugins.installed_kinds import installed_kind
from krkn_plugins.model.status import moment
from krkn_plugins.model.verdicts import Phase, Verdict
from krkn_plugins.model.words import counted
from krkn_plugins.report import shape
from krkn_plugins.report.html.units import duration
from krkn_plugins.report.opening.harm import harm_in_brief
from krkn_plugins.report.opening.phrases import amount, listed, named, sentence
from krkn_plugins.report.opening.reasons import breaches
from krkn_plugins.report.opening.run import RunFacts, faults_of, is_unaccounted, name_of

_HAS_PODS = ("Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
_RESULTS = {Phase.PENDING: "not started", Phase.RUNNING: "still running", Phase.PAUSED: "waiting"}


@dataclass(frozen=True)
class Step:
    name: str
    result: str
    text: str

    @property
    def went_wrong(self) -> bool:
        return self.result in (Verdict.INCONCLUSIVE, Verdict.ABORTED, Verdict.FAILED, Verdict.DIRTY)


def what_was_done(run: RunFacts) -> Iterator[str]:
    for workflow in run.workflows[:3]:
        yield f"The workflow {workflow['name']} {_steps_run(workflow, run)}."
    if run.workflows[3:]:
        yield f"The run had {amount(len(run.workflows) - 3, 'more workflow')}."
    if run.trials and not (run.is_audit or run.search):
        yield f"It ran {amount(len(run.trials), 'trial')} with a real fault, and ended without their results."
    elif len(run.plain) == 1 and not run.workflows:
        yield from _of_one(run.plain[0])
    elif hitting := [each for each in run.plain if each["targets"] and each["dryRun"] == run.is_dry]:
        faults = _at_least(hitting) + amount(sum(len(each["targets"]) for each in hitting), "fault")
        where = named("namespace", (each["namespace"] for each in hitting))
        did = "would have injected" if run.is_dry else "injected"
        count = len({(each["namespace"], each.get("workflow"), each["kind"], name_of(each)) for each in hitting})
        attempts = f", over {len(hitting):,} attempts" * (len(hitting) > count)
        yield f"In all, {amount(count, 'scenario')} {did} {faults} in {where}{attempts}."
        yield from _recovery(hitting)
    elif run.plain and not run.unaccounted:
        yield "No fault was injected."
    if undone := [change for each in run.workflows for change in each.get("rolledBack", ())]:
        yield f"At the end it rolled back {listed(f'the {each}' for each in undone)}."


def _steps_run(workflow: shape.Workflow, run: RunFacts) -> str:
    steps = workflow["templateStatuses"]
    held_back = {name_of(each) for each in run.held_back if each.get("workflow") == workflow["name"]}
    ran = sum(each["phase"] not in (Phase.PENDING, Phase.SKIPPED) and each["name"] not in held_back for each in steps)
    if len(steps) == 1:
        return f"{'ran' if ran else 'did not run'} its only step"
    return f"ran {'each' if ran == len(steps) else ran or 'none'} of its {amount(len(steps), 'step')}"


def _of_one(scenario: shape.Scenario) -> Iterator[str]:
    if is_unaccounted(scenario):
        yield f"The scenario {scenario['name']} was started, but did not report what it did."
    elif not scenario["targets"]:
        yield f"The scenario {scenario['name']} injected no fault in the namespace {scenario['namespace']}."
    else:
        yield f"The scenario {scenario['name']} {_hit(scenario)}, in the namespace {scenario['namespace']}."
        yield from what_the_kind_does(scenario["kind"])
        yield from _failover(scenario)
        yield from _recovery([scenario])


def what_the_kind_does(name: str) -> Iterator[str]:
    """In the words of its docstring, if that starts with a verb as those of the built-in kinds do."""
    kind = installed_kind(name)
    said = " ".join((kind.__doc__ or "").split()).partition(". ")[0] if kind else ""
    if said.partition(" ")[0].rstrip(",").endswith("s"):
        yield sentence(f"its fault, {name}, {said[0].lower()}{said[1:]}")


def _at_least(scenarios: Sequence[shape.Scenario]) -> str:
    return "at least " * any(each["omitted"] for each in scenarios)


def _hit(scenario: shape.Scenario) -> str:
    targets = scenario["targets"]
    kinds, names = {each["kind"] for each in targets}, list(dict.fromkeys(each["name"] for each in targets))
    noun = kinds.pop().lower() if len(kinds) == 1 else "object"
    said = named(noun, names) if len(names) <= 3 else _at_least([scenario]) + amount(len(names), noun)
    if held := [seconds for each in targets if (seconds := _held_for(each))]:
        said += f" for {'up to ' * (len(targets) > 1)}{duration(max(held))}"
    if scenario["ticks"] > 1:
        said += f" over {amount(scenario['ticks'], 'round')}"
    return f"{'would have hit' if scenario['dryRun'] else 'hit'} {said}"


def _held_for(target: shape.Target) -> float:
    since, until = moment(target["at"]), moment(target["liftedAt"])
    return until - since if since and until else 0


def _failover(scenario: shape.Scenario) -> Iterator[str]:
    if change := scenario.get("failover"):
        when = "in the worst round, " * (scenario["ticks"] > 1)
        if change["to"]:
            took = duration(change["seconds"])
            yield sentence(f"{when}the pod {change['to']} took over from {change['from']} after {took}")
        else:
            yield sentence(f"{when}no other pod took over from {change['from']}")


def _recovery(scenarios: Sequence[shape.Scenario]) -> Iterator[str]:
    """It is what Kubernetes showed, and users may have seen errors for longer."""
    targets = [target for each in scenarios for target in faults_of(each)]
    if unseen := [each["name"] for each in targets if each["recoveredAfterSeconds"] is None]:
        yield f"No recovery was seen for {listed(unseen)}."
        return
    slowest = max(targets, key=lambda each: each["recoveredAfterSeconds"] or 0, default=None)
    if not slowest or (seconds := slowest["recoveredAfterSeconds"] or 0) < 0.1:
        return
    back = "The pods were Ready again" if slowest["kind"] in _HAS_PODS else "Kubernetes showed what was hit as healthy"
    when = f"{duration(seconds)} after the fault ended" if _held_for(slowest) else f"after {duration(seconds)}"
    yield f"{back} {when}{' at worst' * (len(targets) > 1)}."
    if any(load["after"]["errors"] for each in scenarios if (load := each["load"])):
        yield "Even then, some of the test traffic failed."


def steps_of(run: RunFacts) -> Iterator[Step]:
    """Each step of the workflows, and each scenario beside them. Nothing if the run is one scenario."""
    if len(run.own) < 2 and not run.workflows:
        return
    attempts: dict[tuple[str, str], list[shape.Scenario]] = {}
    for scenario in run.own:
        if "step" in scenario:
            attempts.setdefault((scenario["workflow"], scenario["step"]), []).append(scenario)
    for workflow in run.workflows:
        nodes = {each["name"]: each for each in workflow["graph"]}
        prefix = f"{workflow['name']}/" * (len(run.workflows) > 1)
        for progress in workflow["templateStatuses"]:
            name = progress["name"]
            result, said = _of_step(nodes[name], progress, attempts.get((workflow["name"], name), []))
            yield Step(prefix + name, result, " ".join(said))
    has_namespaces = len({each["namespace"] for each in run.own}) > 1
    for each in (each for each in run.own if "step" not in each):
        said = [*_of_attempt(each), *_why(each["verdict"], each["message"], each)]
        yield Step(f"{each['namespace']}/" * has_namespaces + name_of(each), each["verdict"], " ".join(said))


def _of_step(node: shape.GraphNode, progress: shape.Progress, attempts: list[shape.Scenario]) -> tuple[str, list[str]]:
    phase, message = progress["phase"], progress["message"]
    result = _RESULTS.get(phase, phase.lower())
    if attempts:
        last = attempts[-1]
        # A phase does not tell a pass from an inconclusive step, nor a failure from a dirty one.
        if phase == Phase.COMPLETED or last["verdict"] == Verdict.DIRTY:
            result = last["verdict"]
        return result, [*_earlier(attempts[:-1]), *_of_attempt(last), *_why(result, message, last)]
    if phase == Phase.COMPLETED and node["type"] == "parallel":
        return result, [f"It ran {listed(node['members'])} side by side."]
    if phase == Phase.COMPLETED and node["type"] == "condition":
        branches = list(filter(None, (node["ifTrue"], node["ifFalse"])))
        return result, [f"It chose whether to run {' or '.join(branches)}."] if branches else []
    if phase == Phase.COMPLETED and node["type"] == "delay":
        return result, [sentence(f"it {message}")]
    if phase == Phase.COMPLETED and node["type"] == "suspend":
        return result, [sentence(f"it waited for approval: {message}")]
    return result, list(_why(result, message))


def _earlier(attempts: Sequence[shape.Scenario]) -> Iterator[str]:
    if attempts:
        yield f"It took {len(attempts) + 1} attempts."
        yield sentence(f"the first did not pass: {breaches(attempts[:1]) or attempts[0]['message']}")
        yield "The last went as follows."


def _of_attempt(scenario: shape.Scenario) -> Iterator[str]:
    if scenario["kind"] == "Audit":
        yield f"It is an audit of the namespace {scenario['namespace']}."
    elif is_unaccounted(scenario):
        image = (scenario.get("image") or "").partition("@")[0]
        yield f"It ran the image {image}, and what that did is not known." if image else "What it did is not known."
    elif scenario["targets"]:
        yield f"Its fault, {scenario['kind']}, {_hit(scenario)}."
        yield from _failover(scenario)
    else:
        yield "It injected no fault."
    yield from harm_in_brief(scenario)


def _why(result: str, message: str, scenario: shape.Scenario | None = None) -> Iterator[str]:
    if scenario and result == Verdict.FAILED and (breached := breaches([scenario])):
        yield f"It failed because {breached}."
        yield sentence(f"in detail: {message}")
    elif message and result != Verdict.PASSED:
        yield sentence(f"reason: {message}")
    elif scenario and message != f"hit {counted(len(scenario['targets']), 'target')}":
        yield sentence(f"in detail: {message}")
