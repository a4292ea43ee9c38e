"""Stands in for the Krkn engine in images that lack it: same config, same `run()`."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import yaml
from krkn_lib.models.telemetry import ScenarioTelemetry

from krkn_plugins.cluster.connection import Connection
from krkn_plugins.plugin.adapter import ScenarioPlugin


@dataclass(frozen=True)
class _Telemetry:
    connection: Connection

    def get_lib_kubernetes(self) -> Connection:
        return self.connection


def run_config(config: Path, plugin: ScenarioPlugin, connection: Connection) -> int:
    [scenario_type] = plugin.get_scenario_types()
    entries = yaml.load(config.read_bytes(), yaml.CSafeLoader)["kraken"]["chaos_scenarios"]
    run_uuid = str(uuid.uuid4())
    return max(
        plugin.run(
            run_uuid=run_uuid,
            scenario=scenario,
            lib_telemetry=_Telemetry(connection),
            scenario_telemetry=ScenarioTelemetry(),
        )
        for entry in entries
        for scenario in entry[scenario_type]
    )
