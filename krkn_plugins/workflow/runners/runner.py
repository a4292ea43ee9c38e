"""What a runner does, and the one that needs nothing."""

from collections.abc import Sequence
from typing import Protocol

from krkn_plugins.model.verdicts import Result
from krkn_plugins.runtime.context import Context
from krkn_plugins.runtime.coordination.presence import Presence
from krkn_plugins.runtime.kind import Scenario
from krkn_plugins.runtime.scenario_run import run_scenario


class Runner(Protocol):
    def prepare(self, scenarios: Sequence[Scenario]) -> list[str]:
        """Fails before the first fault if any of them could not be started. Returns its warnings."""

    def run(self, scenario: Scenario, context: Context) -> Result:
        """Records the scenario's events, from its start to its end."""


class LocalRunner:
    def __init__(self, presence: Presence) -> None:
        self._presence = presence

    def prepare(self, scenarios: Sequence[Scenario]) -> list[str]:
        return []

    def run(self, scenario: Scenario, context: Context) -> Result:
        return run_scenario(scenario, context, self._presence)
