"""Argo's Workflow and CronWorkflow, as far as they run Litmus's engines."""

from dataclasses import dataclass, field
from itertools import pairwise

from krkn_plugins.documents.formats.argo_containers import is_applied, work_of
from krkn_plugins.documents.formats.argo_dag import ordered
from krkn_plugins.documents.formats.argo_tags import Tags
from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import Step, in_turn, pause, paused
from krkn_plugins.documents.formats.litmus_engine import (
    MOST_PROBLEMS,
    OWN_PODS,
    Installed,
    engine_steps,
    identity,
    is_being_deleted,
)
from krkn_plugins.documents.formats.registry import ACCESS_KINDS
from krkn_plugins.documents.formats.robfig import robfig_cron
from krkn_plugins.documents.problems import Problems
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.model.cron import known_zone
from krkn_plugins.model.values import Duration
from krkn_plugins.model.words import suggestion
from krkn_plugins.workflow.spec import MOST_TEMPLATES

_DEEPEST = 32
_MOST_DEPENDENCIES = 50_000
_OF_PODS = (
    *("serviceAccountName", "automountServiceAccountToken", "executor", "volumes", "nodeSelector", "affinity"),
    *("tolerations", "schedulerName", "priority", "hostAliases", "securityContext", "metrics", "podResources"),
    "resourceClaims",
)
_OF_WORKFLOWS = (
    *("volumeClaimTemplates", "volumeClaimGC", "artifactRepositoryRef", "artifactGC", "archiveLogs", "podGC"),
    *("imagePullSecrets", "hostNetwork", "dnsPolicy", "dnsConfig", "ttlStrategy", "podPriorityClassName"),
    *("podPriority", "podDisruptionBudget", "podMetadata", "workflowMetadata"),
)
_DECIDES = "decides what runs or when, and cannot be honoured here"


def workflow_steps(top: Fields, name: str, home: str, installed: Installed) -> list[Step]:
    outer = top.block("spec")
    is_scheduled = top.text("kind") == "CronWorkflow"
    spec = outer.block("workflowSpec") if is_scheduled else outer
    tags = Tags.of(name, home, outer.block("workflowMetadata") if is_scheduled else top.block("metadata"))
    arguments = tags.arguments(spec)
    tags = tags.having("workflow.parameters.", arguments)
    walk = _Walk({each.require("name", str): each for each in spec.blocks("templates")}, home, installed)
    with walk.problems.gathered():
        _settings(spec, "activeDeadlineSeconds", "workflowTemplateRef", "templateDefaults", "hooks", "executorPlugins")
    spec.harmless(*_OF_WORKFLOWS, why=OWN_PODS)
    labels = {"entrypoint": name} | ({"onExit": spec.text("onExit")} if "onExit" in spec else {})
    steps = in_turn([walk.call(spec, key, label, tags, arguments, ()).steps for key, label in labels.items()])
    walk.problems.raise_any()
    walk.leave_out_the_rest()
    if not any(each.kind for each in steps):
        spec.refuse("entrypoint", "leads to no ChaosEngine")
    # Before everything else, such a sleep only waits for the install.
    while steps[0] in walk.after_installs and all(each.after for each in steps[1:]):
        first = steps.pop(0)
        for step in (each for each in steps if first in each.after):
            step.after = [each for each in step.after if each is not first]
    _limit_parallelism(spec, steps)
    if is_scheduled:
        _schedule(outer, steps)
    stops = [(each, "suspend") for each in (outer, spec) if each.get("suspend", bool)]
    stops += [(spec, "shutdown")] if spec.text("shutdown") else []
    for holder, key in stops:
        holder.note(key, "its faults are skipped; remove this to run them")
    return paused(steps) if stops or is_being_deleted(top) else steps


def _settings(holder: Fields, *refused: str) -> None:
    """Those that a workflow and a template share."""
    holder.harmless(*_OF_PODS, why=OWN_PODS)
    holder.left_out("retryStrategy", why="is left out, so each step runs once")
    holder.refuse_any("synchronization", "podSpecPatch", *refused, why=_DECIDES)


def _limit_parallelism(holder: Fields, steps: list[Step]) -> None:
    limit = holder.get("parallelism", int)
    is_a_row = all(earlier in later.after for earlier, later in pairwise(steps))
    if limit and not is_a_row and limit < sum(bool(each.kind) for each in steps):
        holder.refuse("parallelism", "cannot be honoured; put the steps in the order that you want")


def _schedule(spec: Fields, steps: list[Step]) -> None:
    spec.refuse_any("when", "stopStrategy", why=_DECIDES)
    spec.harmless("successfulJobsHistoryLimit", "failedJobsHistoryLimit", "workflowMetadata", why=OWN_PODS)
    spec.harmless("startingDeadlineSeconds", why="a run that was missed is never made up for here")
    if spec.choice("concurrencyPolicy", ("Allow", "Forbid", "Replace"), "Allow") != "Forbid":
        spec.note("concurrencyPolicy", "a run that is due while the last one goes on is left out")
    key = "schedules" if "schedules" in spec else "schedule"
    if len(schedules := [*spec.get("schedules", list[str], []), *filter(None, [spec.text("schedule")])]) != 1:
        spec.refuse(key, "give exactly one schedule")
    faults = [each for each in steps if each.kind]
    if any(each.after for each in faults) or not all(each.after for each in steps if not each.kind):
        spec.refuse(key, "steps that follow each other cannot have a schedule here; run its Workflow from a CronJob")
    steps[:] = faults
    if zone := spec.text("timezone"):
        try:
            known_zone(zone)
        except ValueError as error:
            spec.refuse("timezone", str(error))
    if len([each for each in schedules[0].split() if "TZ=" not in each]) > 5:
        spec.refuse(key, "should have five fields; Argo never runs one that has seconds")
    cron = robfig_cron(Fields({key: schedules[0]}, spec.locate, spec.notes), key, "Argo", zone)
    for each in steps:
        each.fields["cron"], each.keys["cron"] = cron, spec.place(key)


@dataclass
class _Part:
    steps: list[Step] = field(default_factory=list)
    cleans_up: bool = False

    @property
    def has_faults(self) -> bool:
        return any(each.kind for each in self.steps)


@dataclass
class _Walk:
    templates: dict[str, Fields]
    home: str
    installed: Installed
    after_installs: set[Step] = field(default_factory=set)
    problems: Problems = field(default_factory=lambda: Problems(MOST_PROBLEMS))
    used: set[str] = field(default_factory=set)
    calls: int = 0
    dependencies: int = 0

    def call(
        self, caller: Fields, key: str, label: str, tags: Tags, arguments: dict[str, str | None], above: tuple[str, ...]
    ) -> _Part:
        """The steps of the template that `key` names. `above` has the templates that led to it."""
        with self.problems.gathered():
            name = tags.filled(caller.require(key, str), caller, key)
            if name not in self.templates:
                caller.refuse(key, f"no template is named {name}; {suggestion(name, self.templates)}")
            if name in above or len(above) > _DEEPEST:
                caller.refuse(key, f"{name} contains itself, or lies more than {_DEEPEST} levels deep")
            self.used.add(name)
            template, inputs = self.templates[name], {}
            for each in template.block("inputs").blocks("parameters"):
                own = tags.parameter(each, "value" if each.raw("value") is not None else "default")
                inputs[each.require("name", str)] = arguments.get(each.text("name"), own)
            return self._template(template, label, tags.having("inputs.parameters.", inputs), (*above, name))
        return _Part()

    def leave_out_the_rest(self) -> None:
        for name, template in self.templates.items():
            if name not in self.used:
                template.note("name", f"no step uses {name}, so it is left out")
                template.harmless(*template.names(), why="Argo does not run it")

    def _template(self, template: Fields, label: str, tags: Tags, above: tuple[str, ...]) -> _Part:
        for key in ("script", "resource", "containerSet", "http", "data", "plugin", "initContainers", "sidecars"):
            template.refuse_any(key, why=f"{above[-1]} is not one of Litmus's own steps, and cannot be run here")
        _settings(template, "memoize", "daemon")
        template.harmless(
            "metadata", "annotations", "outputs", "archiveLocation", "priorityClassName", "pendingTimeout", why=OWN_PODS
        )
        template.harmless("failFast", why="Litmus's steps succeed whatever their verdict")
        if "steps" in template:
            part = self._steps(template, tags, above)
        elif "dag" in template:
            part = self._dag(template.block("dag"), tags, above)
        elif template.raw("suspend") is not None:
            part = _Part(_suspension(template, tags))
        else:
            part = self._container(template, label, tags)
        if part.has_faults:
            template.refuse_any("activeDeadlineSeconds", "timeout", why=_DECIDES)
        template.harmless("activeDeadlineSeconds", "timeout", why="it has no fault to cut short")
        _limit_parallelism(template, part.steps)
        return part

    def _count(self, calls: int, above: tuple[str, ...]) -> None:
        """Templates that call each other can make a small file endless."""
        self.calls += calls
        if self.calls > MOST_TEMPLATES:
            self.templates[above[0]].refuse("name", f"it comes to more than the limit of {MOST_TEMPLATES:,} steps")

    def _task(self, task: Fields, tags: Tags, above: tuple[str, ...]) -> _Part:
        with self.problems.gathered():
            task.refuse_any("when", "withItems", "withParam", "withSequence", "onExit", "hooks", why=_DECIDES)
            task.refuse_any("templateRef", "inline", why="is not read here; name a template of this workflow")
            task.harmless("continueOn", why="the workflow goes on after any step")
            return self.call(task, "template", task.require("name", str), tags, tags.arguments(task), above)
        return _Part()

    def _steps(self, template: Fields, tags: Tags, above: tuple[str, ...]) -> _Part:
        given = template.raw("steps")
        if not isinstance(given, list) or not all(isinstance(each, list) for each in given):
            template.refuse("steps", "should be a list of lists, each with the steps that run side by side")
        self._count(sum(len(each) or 1 for each in given), above)
        groups = template.adopt(
            Fields(
                {str(number): each for number, each in enumerate(given)},
                lambda path: template.locate(("steps", *map(int, path[:1]), *path[1:])),
                template.notes,
            )
        )
        rows, cleans_up = [], False
        for number in groups.names():
            parts = [self._task(each, tags, above) for each in groups.blocks(number)]
            for task, part in zip(groups.blocks(number), parts, strict=True):
                if part.cleans_up and any(each.has_faults for each in parts if each is not part):
                    task.refuse("template", "deletes engines while one runs beside it, which cannot be honoured")
            cleans_up |= any(each.cleans_up for each in parts)
            rows.append([step for each in parts for step in each.steps])
        return _Part(in_turn(rows), cleans_up)

    def _dag(self, dag: Fields, tags: Tags, above: tuple[str, ...]) -> _Part:
        dag.harmless("failFast", why="Litmus's steps succeed whatever their verdict")
        self._count(len(dag.blocks("tasks")), above)
        tasks, earlier = ordered(dag, tags)
        parts: dict[str, _Part] = {}
        ends: dict[str, list[Step]] = {}
        steps: list[Step] = []
        for name, (task, needs) in tasks.items():
            part = parts[name] = self._task(task, tags, above)
            before = list(dict.fromkeys(step for each in needs for step in ends[each]))
            first = [each for each in part.steps if not each.after]
            awaited = {step for each in part.steps for step in each.after}
            self.dependencies += len(before) * max(1, len(first))
            if self.dependencies > _MOST_DEPENDENCIES:
                dag.refuse("tasks", f"they come to more than the limit of {_MOST_DEPENDENCIES:,} dependencies")
            for each in first:
                each.after = before
            ends[name] = [each for each in part.steps if each not in awaited] or before
            steps += part.steps
        faults = [name for name, part in parts.items() if part.has_faults]
        for name in (name for name, part in parts.items() if part.cleans_up):
            if any(each != name and each not in earlier[name] and name not in earlier[each] for each in faults):
                tasks[name][0].refuse("template", "deletes engines while one runs beside it, which cannot be honoured")
        return _Part(steps, any(each.cleans_up for each in parts.values()))

    def _container(self, template: Fields, label: str, tags: Tags) -> _Part:
        container = template.block("container")
        image = tags.text(container, "image")
        words = [
            tags.filled(each, container, key)
            for key in ("command", "args")
            for each in container.get(key, list[str], [])
        ]
        if not (work := work_of(container, image, words)):
            template.refuse(
                "container",
                f"{template.text('name')} is not one of Litmus's own steps, and cannot be run here; "
                "remove the step, and run it before or after",
            )
        container.refuse_any("env", "envFrom", why="could send the step to another cluster, and cannot be honoured")
        template.block("inputs").harmless("artifacts", why="those that the container reads are read here")
        for namespace, path in work.installs:
            for each in _objects(template, path, tags):
                self._install(each, namespace)
        if not work.engine:
            waits = pause(work.sleeps, template)
            self.after_installs.update(waits if work.applies else ())
            return _Part(waits, work.cleans_up)
        engines = _objects(template, work.engine, tags)
        if [each.text("kind") for each in engines] != ["ChaosEngine"]:
            container.refuse("args", f"{work.engine} should hold one ChaosEngine")
        top = template.adopt(engines[0])
        return _Part(engine_steps(top, label, identity(top)[1] or self.home, self.installed))

    def _install(self, top: Fields, namespace: str) -> None:
        if (kind := top.text("kind")) == "ChaosExperiment":
            self.installed.apply(top, namespace or self.home)
        elif kind in ACCESS_KINDS:
            top.note("kind", f"the {kind} is left out; `rbac` prints what a run needs")
        else:
            top.refuse("kind", f"the workflow applies this {kind}, which cannot be done here")


def _objects(template: Fields, path: str, tags: Tags) -> list[Fields]:
    """Those in the artifacts at that path."""
    artifacts = [
        each for each in template.block("inputs").blocks("artifacts") if is_applied(tags.text(each, "path"), path)
    ]
    if not artifacts:
        template.refuse("container", f"reads {path}, which is not among its artifacts, so what it does is not known")
    found = []
    for each in artifacts:
        if "data" not in (raw := each.block("raw")):
            each.refuse("raw", "is required: only an artifact that is written out in the file can be read")
        documents = read_bytes(tags.text(raw, "data").encode(), raw.place("data"))
        found += [Fields(document.data, document.locate, template.notes) for document in documents]
    return found


def _suspension(template: Fields, tags: Tags) -> list[Step]:
    suspend = template.block("suspend")
    if not (given := tags.text(suspend, "duration").strip()):
        template.refuse("suspend", "waits for a person; remove it, and add a `suspend` step after `convert`")
    length = Fields({"duration": given + "s" * given.isdigit()}, suspend.locate, []).require("duration", Duration)
    return pause(length, template)
