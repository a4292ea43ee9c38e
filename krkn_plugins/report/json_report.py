"""The report of `--report`, which the HTML report is drawn from too."""

from collections.abc import Mapping
from typing import cast

from krkn_plugins.model.events import MeasuredEffect, Stage
from krkn_plugins.model.latency import Ending, StepTraffic, Traffic
from krkn_plugins.model.objects import Json
from krkn_plugins.model.status import timestamp, workflow_status
from krkn_plugins.report import shape
from krkn_plugins.report.scenario_record import Hit, LoadRecord, ScenarioRecord
from krkn_plugins.report.summary import Summary, WorkflowRecord
from krkn_plugins.report.writes import writes_as_json


def as_json(summary: Summary) -> shape.Report:
    report = shape.Report(
        schemaVersion=1,
        runId=summary.run_id,
        seed=summary.seed,
        verdict=summary.verdict,
        message=summary.result.message,
        startTime=timestamp(summary.started_at),
        endTime=timestamp(summary.ended_at),
        warnings=list(summary.warnings),
        scenarios=[scenario_as_json(each) for each in summary.scenarios],
    )
    if summary.cluster:
        report["cluster"] = summary.cluster
    sections: Json = {}
    for record in (each for each in summary.scenarios if not each.retried):
        always = dict.fromkeys(("dependencies", "findings") if "workloads" in record.sections else (), ())
        for name, entries in (always | record.sections).items():
            sections.setdefault(name, []).extend(entries)
    report["scenarios"] += sections.pop("trials", ())
    if searches := sections.pop("search", None):
        report["search"] = searches[0]
    report.update(cast(shape.Report, sections))
    if workflows := [_workflow(each) for each in summary.workflows.values()]:
        report["workflow"], report["otherWorkflows"] = workflows[0], workflows[1:]
    return report


def scenario_as_json(record: ScenarioRecord) -> shape.Scenario:
    subject = record.subject
    scenario = shape.Scenario(
        name=subject.name,
        kind=subject.kind,
        namespace=subject.namespace,
        verdict=record.verdict,
        message=record.message,
        dryRun=record.dry_run,
        retried=record.retried,
        image=record.image,
        startTime=timestamp(record.started_at),
        endTime=timestamp(record.ended_at),
        ticks=record.ticks,
        omitted=record.omitted,
        targets=[_target(hit) for hit in record.hits],
        checks=[
            shape.Check(name=check.name, type=check.type, passed=check.passed, at=timestamp(at), message=check.message)
            for at, check in record.checks
        ],
        load=_load(record.load, record) if record.load else None,
        timeline=shape.Timeline(
            ready=[shape.ReadyPoint(at=at, workload=each.workload, ready=each.ready) for at, each in record.ready],
            requests=[each.as_json() for each in record.slices],
        ),
    )
    if ran := record.command:
        scenario["command"] = shape.Command(
            name=ran.name, runs=ran.runs, failures=ran.failures, exitStatus=ran.exit_status, output=ran.output
        )
    if record.writes:
        scenario["writes"] = writes_as_json(record.writes)
    if record.failover:
        at, change = record.failover
        scenario["failover"] = {"from": change.former, "to": change.successor, "seconds": change.seconds, "at": at}
    if record.diagnosis:
        parts = {key: value if isinstance(value, str) else list(value) for key, value in vars(record.diagnosis).items()}
        scenario["diagnosis"] = cast(shape.Diagnosis, parts)
    if subject.workflow:
        scenario["workflow"], scenario["step"] = subject.workflow.name, subject.step
    return scenario


def _target(hit: Hit) -> shape.Target:
    target = shape.Target(
        kind=hit.target.kind,
        name=hit.target.name,
        uid=hit.target.uid,
        action=hit.action,
        detail=hit.detail,
        at=timestamp(hit.at),
        liftedAt=timestamp(hit.lifted_at),
        recoveredAfterSeconds=round(hit.recovery.seconds, 3) if hit.recovery else None,
        effect=_effect(hit.effect) if hit.effect else None,
    )
    if node := hit.node:
        evicted = [
            shape.Eviction(
                namespace=each.namespace,
                pod=each.pod,
                afterSeconds=each.seconds,
                replacement=each.replacement,
                backAfterSeconds=each.back_after_seconds,
            )
            for each in node.evictions
        ]
        target["node"] = shape.Node(
            notReadyAfterSeconds=node.not_ready_after_seconds, pressures=list(node.pressures), evicted=evicted
        )
    return target


def _effect(effect: MeasuredEffect) -> shape.Effect:
    count = int(effect.count) if effect.count == int(effect.count) else effect.count
    return shape.Effect(
        observed=effect.observed, count=count, unit=effect.unit, detail=effect.detail, suffered=effect.suffered
    )


def _load(load: LoadRecord, record: ScenarioRecord) -> shape.Load:
    found = shape.Load(
        method=load.method,
        url=load.url,
        counts=load.noun,
        longestOutage=round(load.longest_outage, 3),
        keptRate=load.kept_rate,
        complete=load.complete,
        total=_traffic(load.total),
        before=_traffic(load.stages[Stage.BEFORE]),
        during=_traffic(load.stages[Stage.DURING]),
        after=_traffic(load.stages[Stage.AFTER]),
        outages=[
            shape.Outage(startTime=timestamp(at), endTime=timestamp(at + seconds), seconds=round(seconds, 3))
            for at, seconds in record.outages
        ],
    )
    for stage in ("before", "during", "after"):
        found[stage]["timedOut"] = load.timed_out[Stage(stage)]
    found["total"]["timedOut"] = load.timed_out.total()
    if load.unended_outage:
        found["unendedOutage"] = round(load.unended_outage, 3)
    if worst := load.worst_tick:
        found["worstTick"] = shape.Errors(requests=worst.requests, errors=worst.errors)
    if load.shows_no_fault:
        found["showsNoFault"] = True
    if load.durability:
        found["durability"] = load.durability
    if load.steps:
        found["steps"] = [_step(name, stages) for name, stages in load.steps.items()]
    return found


def _step(name: str, stages: Mapping[Stage, StepTraffic]) -> shape.Step:
    total = StepTraffic()
    for each in (Stage.DURING, Stage.AFTER, Stage.BEFORE):
        total.add(stages[each])
    return shape.Step(
        name=name,
        total=_traffic(total),
        before=_traffic(stages[Stage.BEFORE]),
        during=_traffic(stages[Stage.DURING]),
        after=_traffic(stages[Stage.AFTER]),
        firstError=total.first_error or None,
    )


def _traffic(traffic: Traffic) -> shape.Traffic:
    p50, p90, p99, slowest = (each and round(each, 5) for each in map(traffic.percentile, (0.5, 0.9, 0.99, 1)))
    return shape.Traffic(
        requests=traffic.requests,
        errors=traffic.errors,
        unknown=traffic.endings[Ending.UNKNOWN],
        cutOff=traffic.cut_off,
        p50=p50,
        p90=p90,
        p99=p99,
        max=slowest,
    )


def _workflow(record: WorkflowRecord) -> shape.Workflow:
    graph = [
        shape.GraphNode(
            name=each.name,
            type=each.type,
            dependencies=list(each.dependencies),
            members=list(each.members),
            ifTrue=each.if_true,
            ifFalse=each.if_false,
        )
        for each in record.outline
    ]
    status = workflow_status(record.overall, record.steps, record.generation)
    identity = {"name": record.subject.name, "namespace": record.subject.namespace}
    return cast(shape.Workflow, {**identity, **status, "graph": graph, "rolledBack": record.rolled_back})
