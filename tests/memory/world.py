"""Real runs and commands, each as a process of its own, on the in-memory cluster."""

import json
import logging
from contextlib import ExitStack, contextmanager
from pathlib import Path
from random import Random
from unittest.mock import patch

from krkn_plugins import middleware
from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.cli import steering
from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.catalog import find_kind
from krkn_plugins.documents.middlewares import middleware_homes
from krkn_plugins.documents.reader import read_bytes
from krkn_plugins.launch import outputs
from krkn_plugins.launch.run import launch
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.release import with_version
from krkn_plugins.plugin.image_run import given_by
from krkn_plugins.registry.reference import Reference
from krkn_plugins.report.json_report import as_json
from krkn_plugins.testing.memory.api import How, Trouble
from krkn_plugins.testing.memory.clock import Process, SimulatedClock
from krkn_plugins.testing.memory.cluster import MemoryCluster
from krkn_plugins.testing.memory.sender import ScriptedSender
from krkn_plugins.workflow.progress import read_progress
from krkn_plugins.workflow.runners.images import Images
from tests.memory.registry import Registry

START = 1_800_000_000
IN_PODS = {"runner": "pod", "service_account": "runner"}


def bundle_of(*documents):
    return assemble(read_bytes(json.dumps({"kind": "List", "items": documents}).encode(), "file.yaml"))


class Command:
    """Anything that runs as a process."""

    def __init__(self, world, work):
        self.world, self.process, self.cancel = world, Process("command"), Cancel()
        self.lines, self.exit_status, self.error, self.killed = [], None, None, False
        self.signalled_at = self.ended_at = None
        world.commands[self.process] = self

        def run():
            try:
                self.exit_status = work(self) or 0
            except SystemExit as end:
                self.exit_status = end.code
            except ChaosError as error:
                self.exit_status, self.error = 1, error
            # Its other threads go with it.
            self.process.paused, self.ended_at = True, world.clock.now()

        world.clock.start(run, self.process)

    @property
    def output(self):
        return "\n".join(self.lines)

    @property
    def is_over(self):
        return self.ended_at is not None or self.killed

    def signal(self):
        self.signalled_at = self.signalled_at or self.world.clock.now()
        self.cancel.request("SIGTERM", by_signal=True)
        return self

    def kill(self):
        self.process.paused, self.killed = True, self.ended_at is None
        return self

    def suspend(self):
        self.process.paused = True

    def resume(self):
        self.process.paused = self.is_over

    def wait(self):
        self.world.until(lambda: self.is_over)
        return self


class Run(Command):
    def __init__(self, world, bundle, options, parent=None):
        self.bundle, self.options, self.parent, self.summary = bundle, options, parent, None
        super().__init__(world, Run._launch)

    def _launch(self):
        self.summary = launch(self.bundle, self.options, self.world.cluster.api, self.cancel)
        self.report = as_json(self.summary)
        return self.summary.exit_status

    def ends(self, verdict, saying=""):
        self.wait()
        assert self.summary, self.error
        assert (self.report["verdict"], saying in self.report["message"]) == (verdict, True), self.report["message"]
        return self

    @property
    def targets(self):
        return [target for each in self.report["scenarios"] for target in each["targets"]]

    @property
    def step_runs(self):
        return [each for each in self.world.commands.values() if getattr(each, "parent", None) is self]

    @property
    def effects(self):
        own = [each.process for each in (self, *self.step_runs)]
        return [each for each in self.world.cluster.effects if each.by in own]


class World:
    def __init__(self, simulated):
        self.clock, self.cluster = simulated, MemoryCluster(simulated)
        self.store, self.commands, self._starters = self.cluster.store, {}, {}
        self.sender, self.registry = ScriptedSender(self.cluster), Registry()
        self.cluster.kubelet.run_command = self._run_pod
        self.store.on_write.append(self._note_starter)
        for namespace in ("shop", "other", "kube-system"):
            self.cluster.add_namespace(namespace)

    def deploy(self, name="web", replicas=3, namespace="shop", **settings):
        self.cluster.deploy(namespace, name, replicas, **settings)
        return self.cluster.ready_pods(namespace, name)

    def put(self, stored):
        """An object as another cluster had it. A pod is taken to be running already."""
        plural, metadata = f"{stored['kind'].lower()}s", stored["metadata"]
        if self.store.find(plural, metadata.get("namespace"), metadata["name"]):
            self.store.delete(plural, metadata.get("namespace"), metadata["name"])
        with patch.object(self.store, "on_write", [] if plural == "pods" else self.store.on_write):
            self.store.create(plural, metadata.get("namespace"), stored)

    def on_node(self, namespace, node):
        return [pod.name for pod in self.cluster.pods(namespace, "web") if pod.node == node]

    def run(self, *documents, **options):
        options = RunOptions(**{"repository": "registry.invalid/chaos", "seed": 1} | options)
        return Run(self, bundle_of(*documents), options)

    def recover(self, namespace="shop", wait=False):
        return Command(self, lambda _: steering.recover.callback(wait, namespace=namespace))

    def stop(self, namespace="shop", clear=False):
        return Command(self, lambda _: steering.stop.callback(reason="", clear=clear, namespace=namespace))

    def sleep(self, seconds):
        self.clock.sleep(seconds)

    def until(self, condition, timeout=900):
        self.clock.wait_until(lambda: condition() or self.clock.errors, timeout)
        if self.clock.errors:
            raise self.clock.errors[0]
        assert condition(), "it never came true"

    def until_effects(self, number=1):
        self.until(lambda: len(self.cluster.effects) >= number)

    def fail(self, verb, plural, how=How.REFUSED, by=None, name="", **settings):
        def applies_to(call):
            named = verb in ("*", call.verb) and plural in ("*", call.resource.plural) and name in call.name
            return named and (by is None or self.clock.process is by.process)

        self.cluster.troubles.append(trouble := Trouble(applies_to, how, **settings))
        return trouble

    def scale(self, replicas, name="web", namespace="shop"):
        self.store.patch("deployments", namespace, name, {"spec": {"replicas": replicas}})

    def replicas(self, name="web", namespace="shop"):
        return self.store.get("deployments", namespace, name)["spec"]["replicas"]

    def taints(self):
        return [each["key"] for node in self.store.list("nodes") for each in node["spec"].get("taints", ())]

    def progress(self, namespace="shop"):
        return read_progress(self.cluster.api, namespace)[-1]

    def traces(self):
        """Undo records and stamps."""
        found = [
            each["metadata"]
            for plural in ("configmaps", "pods", "deployments", "nodes")
            for each in self.store.list(plural)
        ]
        keys = [key for each in found for key in (each["name"], *each.get("labels", ()))]
        return [
            key for key in keys if key.startswith(("krkn-plugins-undo", "krkn-plugins/fault", "krkn-plugins/fence"))
        ]

    def leftovers(self):
        """Traces, faults that still hold, agents that are not on their way out, and Secrets that will outlive them."""
        holding = [f"{each.action} on {each.name}" for each in self.cluster.effects if not each.ended_at]
        found = [each["metadata"] for plural in ("pods", "secrets") for each in self.store.list(plural)]
        kept = [each["name"] for each in found if each.keys().isdisjoint(("deletionTimestamp", "ownerReferences"))]
        return [*self.traces(), *holding, *(each for each in kept if each.startswith("krkn-agent-"))]

    def print(self, text):
        self.commands[self.clock.process].lines += text.splitlines()

    def _note_starter(self, write):
        if write.plural == "pods" and not write.before and self.cluster.request:
            self._starters[write.after["metadata"]["name"]] = self.commands.get(self.cluster.request[0])

    def _run_pod(self, pod, log):
        if pod["spec"]["containers"][0].get("command") == ["true"]:
            return 0
        is_agent = pod["spec"]["containers"][0]["name"] == "agent"
        return self.sender.run_agent(pod, log) if is_agent else self._run_step(pod, log)

    def _run_step(self, pod, log):
        [container], namespace, name = pod["spec"]["containers"], pod["metadata"]["namespace"], pod["metadata"]["name"]
        kind = find_kind(Reference.parse(container["image"]).tag.removesuffix(with_version(""))).__name__
        given = given_by({each["name"]: each.get("value", "").replace("$$", "$") for each in container["env"]}, kind)
        step = Run(self, given.bundle(kind), given.options().bounded(), self._starters[name])
        step.lines = log

        def is_deleted():
            return "deletionTimestamp" in (self.store.find("pods", namespace, name) or {}).get("metadata", ())

        self.clock.wait_until(lambda: step.is_over or is_deleted())
        if not step.is_over:
            step.signal()
        self.clock.wait_until(lambda: step.is_over)
        return None if step.killed else step.exit_status


@contextmanager
def new_world(now=START):
    simulated, chance = SimulatedClock(now), Random(0)
    more_middlewares = [*middleware.__path__, str(Path(__file__).with_name("middleware"))]
    with ExitStack() as stack:
        stack.enter_context(clock.replaced_by(simulated))
        world = World(simulated)
        stack.callback(middleware_homes.cache_clear)
        for replacement in (
            world.sender.in_place_of_the_network(),
            patch("secrets.token_bytes", chance.randbytes),
            patch("secrets.randbelow", chance.randrange),
            patch.object(steering, "reach", lambda parsed: (world.cluster.api, parsed["namespace"])),
            patch.object(steering, "reach_each", lambda parsed, *_: (world.cluster.api, [parsed["namespace"]])),
            patch.object(Images, "_registry", world.registry),
            patch.object(middleware, "__path__", more_middlewares),
            patch.object(logging.getLogger("krkn_plugins"), "handlers", [logging.NullHandler()]),
            patch.object(outputs, "_print", world.print),
            patch.object(steering, "say", world.print),
        ):
            stack.enter_context(replacement)
        middleware_homes.cache_clear()
        stack.callback(simulated.close)
        yield world
