"""The order of the tasks in an Argo `dag`."""

import re
from graphlib import CycleError, TopologicalSorter

from krkn_plugins.documents.formats.argo_tags import Tags
from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.model.words import suggestion


def ordered(dag: Fields, tags: Tags) -> tuple[dict[str, tuple[Fields, list[str]]], dict[str, set[str]]]:
    """The tasks that run, each after those that it needs and with their names. Then all that come before each."""
    tasks = {each.require("name", str): (each, _needs(each)) for each in dag.blocks("tasks")}
    if len(tasks) < len(dag.blocks("tasks")) or len(tasks) > 1000:
        dag.refuse("tasks", "should be at most 1,000, each with a name of its own")
    targets = tags.text(dag, "target").split() or list(tasks)
    for holder, key, names in [
        (dag, "target", targets),
        *((each, "dependencies", needs) for each, needs in tasks.values()),
    ]:
        for name in (each for each in names if each not in tasks):
            holder.refuse(key, f"no task is named {name}; {suggestion(name, tasks)}")
    earlier: dict[str, set[str]] = {}
    try:
        for name in TopologicalSorter({name: needs for name, (_, needs) in tasks.items()}).static_order():
            earlier[name] = set(tasks[name][1]).union(*(earlier[each] for each in tasks[name][1]))
    except CycleError:
        dag.refuse("tasks", "they depend on each other in a circle")
    wanted = set(targets).union(*(earlier[each] for each in targets))
    for task, _ in (each for name, each in tasks.items() if name not in wanted):
        task.note("name", "the target does not need it, so it is left out")
        task.harmless(*task.names(), why="Argo does not run it")
    return {name: tasks[name] for name in earlier if name in wanted}, earlier


def _needs(task: Fields) -> list[str]:
    needs = task.texts("dependencies")
    for term in task.text("depends").split("&&") if "depends" in task else ():
        if not (found := re.fullmatch(r"([\w-]+)(\.Succeeded)?", term.strip("() \n"))):
            task.refuse("depends", "only tasks that are joined by && can be honoured")
        needs.append(found[1])
    return needs
