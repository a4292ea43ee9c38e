"""The real command line, on the in-memory cluster."""

import json
import logging
from contextlib import ExitStack, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from click.testing import CliRunner

from krkn_plugins.cli import running
from krkn_plugins.cli.main import main
from krkn_plugins.packaging.request import Given
from tests.memory.world import Command


class CommandLine(Command):
    """One at a time, since it takes over the standard streams."""

    def __init__(self, world, *arguments, typed=""):
        self._arguments, self._typed = [*map(str, arguments), "--repository", "registry.invalid/chaos"], typed
        self.log, self.report = "", None
        super().__init__(world, CommandLine._invoke)

    def _invoke(self):
        logger = logging.getLogger("krkn_plugins")
        with ExitStack() as stack:
            report = Path(stack.enter_context(TemporaryDirectory()), "report.json")
            stack.enter_context(patch.object(Given, "api", lambda _: self.world.cluster.api))
            stack.enter_context(patch.object(running, "Cancel", lambda: self.cancel))
            stack.enter_context(patch.object(running, "cancel_on_signals", nullcontext))
            stack.enter_context(patch.object(logger, "propagate", False))
            stack.callback(logger.setLevel, logger.level)
            arguments = [*self._arguments, "--seed", "1", "--report", str(report)]
            result = CliRunner().invoke(main, arguments, self._typed, catch_exceptions=False)
            self.log = result.stderr
            if report.exists():
                self.report = json.loads(report.read_text())
        return result.exit_code

    def ends(self, verdict, saying=""):
        self.wait()
        assert self.report, self.log
        assert self.report["verdict"] == verdict, self.report["message"]
        assert saying in self.report["message"]
        assert self.exit_status == (0 if verdict in ("passed", "skipped") else 1)
        return self

    @property
    def plan(self):
        return [line.removeprefix("  - ") for line in self.log.splitlines() if line.startswith("  - ")]


def audit(world, *flags, typed=None):
    """With nothing `typed`, it asks no question."""
    consent = ["--yes"] if typed is None else []
    return CommandLine(world, "audit", "-n", "shop", "--prove", "--rate", 10, *consent, *flags, typed=typed)


def findings(run, status):
    return {(each["rule"], each["workload"]) for each in run.report["findings"] if each["status"] == status}
