"""Chaos Mesh's Workflow: a tree of templates, in which a parent's deadline ends its children."""

import math
from typing import Any, NamedTuple

from krkn_plugins.documents.formats.chaos_mesh_checks import Check
from krkn_plugins.documents.formats.chaos_mesh_faults import fault_steps
from krkn_plugins.documents.formats.chaos_mesh_schedules import repeated, scheduled_fault, spec_in
from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import MOST_CHARACTERS, TOO_LARGE, Step, in_turn, pause, place_of
from krkn_plugins.model.values import Duration
from krkn_plugins.model.words import suggestion
from krkn_plugins.workflow.spec import MOST_TEMPLATES

_DEEPEST = 32


class Part(NamedTuple):
    steps: list[Step]
    seconds: float
    """How long it takes in Chaos Mesh, where a fault with no deadline never ends."""


def read_workflow(spec: Fields, home: str) -> Part:
    tree = _Tree(spec, home)
    steps, seconds = tree.node(spec, "entry", spec.require("entry", str), math.inf, ())
    for name, template in tree.templates.items():
        if name not in tree.reached:
            template.note("name", f"{name} is never reached, and is left out")
            template.harmless(*template.names(), why="it never runs")
    spec.refuse_unread()
    if not any(each.kind for each in steps):
        spec.refuse("entry", "leads to no fault and no check")
    return Part(steps, seconds)


class _Tree:
    def __init__(self, spec: Fields, home: str) -> None:
        self.templates: dict[str, Fields] = {}
        self.reached: set[str] = set()
        self._home = home
        self._sizes: dict[str, int] = {}
        self._visits = 0
        self._characters = 0
        for template, data in zip(spec.blocks("templates"), spec.get("templates", list[Any], []), strict=True):
            if (name := template.require("name", str)) in self.templates:
                template.refuse("name", f"{name} is used twice; rename one")
            self.templates[name], self._sizes[name] = template, len(str(data))

    def node(self, parent: Fields, key: str, name: str, budget: float, above: tuple[str, ...]) -> Part:
        """`budget` is what is left of the deadlines above it."""
        template, limit = self._enter(parent, key, name, budget, above)
        kind = template.require("templateType", str)
        if not limit:
            template.note("deadline", f"leaves no time, so {name} is left out")
            template.harmless(*template.names(), why="it never runs")
            return Part([], 0)
        if kind == "StatusCheck":
            check = self._check(name)
            return Part([check.step(self._home, limit)], check.seconds(limit))
        template.left_out("statusCheck", why=f"is not used by a {kind}, in Chaos Mesh either")
        if template.get("abortWithStatusCheck", bool):
            template.note("abortWithStatusCheck", "does nothing here or in Chaos Mesh; it belongs on the StatusCheck")
        if kind == "Serial":
            return self._serial(template, limit, (*above, name))
        if kind == "Parallel":
            return self._parallel(template, limit, (*above, name))
        return self._leaf(template, kind, name, limit)

    def _enter(
        self, parent: Fields, key: str, name: str, budget: float, above: tuple[str, ...]
    ) -> tuple[Fields, float]:
        """The template, and the time that it has."""
        if name not in self.templates:
            parent.refuse(key, f"no template is named {name}; {suggestion(name, self.templates)}")
        self._visits += 1
        if name in above or len(above) > _DEEPEST or self._visits > MOST_TEMPLATES:
            parent.refuse(
                key, f"{name} contains itself, or the tree passes {_DEEPEST} levels or {MOST_TEMPLATES:,} nodes"
            )
        self._count(parent, key, name)
        self.reached.add(name)
        deadline = self.templates[name].get("deadline", Duration)
        return self.templates[name], budget if deadline is None else min(budget, deadline)

    def _count(self, parent: Fields, key: str, name: str, copies: int = 1) -> None:
        self._characters += self._sizes[name] * copies
        if self._characters > MOST_CHARACTERS:
            parent.refuse(key, TOO_LARGE)

    def _leaf(self, template: Fields, kind: str, name: str, limit: float) -> Part:
        if kind == "Suspend":
            template.require("deadline", Duration)
            return Part(pause(limit, template), limit)
        if kind == "Schedule":
            spec = template.block("schedule")
            steps = scheduled_fault(name, spec, self._home)
            return Part(repeated(steps, spec, limit) if steps else [], limit)
        spec = spec_in(template, kind)
        steps = fault_steps(template, "templateType", name, spec, self._home, limit if limit < math.inf else None)
        if not steps:
            return Part([], 0)
        if (duration := spec.get("duration", Duration)) is None:
            return Part(steps, limit)
        spec.note("duration", "is honoured, though Chaos Mesh takes only the template's deadline in a Workflow")
        return Part(steps, max(each.fields.get("duration") or min(duration, limit) for each in steps))

    def _serial(self, template: Fields, limit: float, above: tuple[str, ...]) -> Part:
        parts, took, last = [], 0.0, ""
        for child in template.texts("children"):
            if took == math.inf:
                template.refuse("children", f"Chaos Mesh never starts {child}, since {last} has no deadline; give one")
            if took >= limit and child in self.templates:
                template.note("children", f"{child} is left out, since the deadline comes first")
                continue
            steps, seconds = self.node(template, "children", child, limit - took, above)
            parts.append(steps)
            took, last = took + seconds, child
        return Part(in_turn(parts), took)

    def _parallel(self, template: Fields, limit: float, above: tuple[str, ...]) -> Part:
        children = template.texts("children")
        checks = {name: self._check(name) for name in dict.fromkeys(children) if self._is_check(name)}
        gates = {name: check for name, check in checks.items() if check.aborts and not check.is_continuous}
        watchers = {name: check for name, check in checks.items() if check.is_continuous}
        first = _together([self.node(template, "children", each, limit, above) for each in gates])
        others = [each for each in children if each not in gates and each not in watchers]
        rest = _together([self.node(template, "children", each, limit, above) for each in others])
        faults = [each for each in rest.steps if each.kind]
        beside = [self._watch(template, check, rest, faults, limit, above) for check in watchers.values()]
        rest = _together([rest, *beside])
        for name in gates if rest.steps else ():
            self.templates[name].note("abortWithStatusCheck", "the steps beside this check wait until it passes")
        return Part(in_turn([first.steps, rest.steps]), max(first.seconds, rest.seconds))

    def _watch(
        self, parent: Fields, check: Check, rest: Part, faults: list[Step], budget: float, above: tuple[str, ...]
    ) -> Part:
        """A check guards each fault that it lasts out, and is a step of its own if that leaves any of its time."""
        _, limit = self._enter(parent, "children", check.name, budget, above)
        seconds = check.seconds(limit)
        guarded = faults if seconds >= rest.seconds else []
        self._count(parent, "children", check.name, len(guarded))
        for each in guarded:
            check.watch(each)
        length = rest.seconds if guarded and seconds == math.inf else seconds
        is_covered = any(not each.after and (each.fields.get("duration") or 0) >= length for each in guarded)
        if (guarded and length == math.inf) or (is_covered and not check.has_last_word(limit)):
            return Part([], seconds)
        step = check.step(self._home, limit if seconds < math.inf else length)
        if faults:  # It then needs no rights in the namespace of the object.
            step.place = place_of([faults[0].place.get("namespace") or self._home])
        return Part([step], seconds)

    def _is_check(self, name: str) -> bool:
        return name in self.templates and self.templates[name].text("templateType") == "StatusCheck"

    def _check(self, name: str) -> Check:
        template = self.templates[name]
        return Check.read(name, template.block("statusCheck"), template.get("abortWithStatusCheck", bool, False))


def _together(parts: list[Part]) -> Part:
    return Part([step for each in parts for step in each.steps], max((each.seconds for each in parts), default=0))
