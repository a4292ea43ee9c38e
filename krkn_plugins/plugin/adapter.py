"""Any kind as a Krkn ScenarioPlugin."""

import os
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from krkn_plugins.base.cancel import Cancel, cancel_on_signals
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.http_api import HttpApi
from krkn_plugins.cluster.kubeconfig import from_kubeconfig
from krkn_plugins.documents.bundle import assemble
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.documents.run_options import split_options
from krkn_plugins.documents.stored import in_cluster
from krkn_plugins.launch.outputs import write_exit_result
from krkn_plugins.launch.run import launch
from krkn_plugins.model.errors import explain
from krkn_plugins.model.image import KIND_VARIABLE, OWNER_VARIABLE, plugin_class_of, scenario_type_of
from krkn_plugins.model.verdicts import Result, Verdict
from krkn_plugins.packaging.request import require_kind
from krkn_plugins.report.log_lines import logger
from krkn_plugins.report.telemetry import affected_pods

SIGNAL_MARK = "krkn-plugins-signalled"
"""A file that an image leaves beside its scenario. The engine ignores a signal between two iterations."""
SCORE_MARK = "krkn-plugins-scored"
"""A file by which an image's plugin, in whichever process, says that the score is printed."""


class ScenarioPlugin:
    """It has no base class, since Krkn's is in a checkout; the shims add that one."""

    kind: ClassVar[str]

    def get_scenario_types(self) -> list[str]:
        return [scenario_type_of(self.kind)]

    def run(self, run_uuid: str, scenario: str, lib_telemetry: Any, scenario_telemetry: Any) -> int:
        cancel = Cancel()
        with cancel_on_signals(cancel) as received:
            if Path(scenario).with_name(SIGNAL_MARK).exists():
                os._exit(1)
            try:
                options, sources = split_options(read_paths([scenario]))
                connection = _connection_of(lib_telemetry.get_lib_kubernetes())
                bundle = require_kind(assemble(sources, stored=in_cluster(lambda: connection)), self.kind)
                summary = launch(bundle, options.bounded(), HttpApi(connection), cancel)
                scenario_telemetry.affected_pods = affected_pods(summary)
                status = summary.exit_status
                if options.image_tag:
                    Path(scenario).with_name(SCORE_MARK).touch()
            except Exception as error:
                report_refusal(error, os.environ)
                for line in explain(error).splitlines():
                    logger.error("[kind=%s file=%s] %s", self.kind, scenario, line)
                status = 1
        # Outside an image the engine may have more scenarios, and must learn that it was asked to stop.
        if received and hasattr(self, "run_scenarios") and KIND_VARIABLE not in os.environ:
            signal.raise_signal(received[0])
        return status


def report_refusal(error: Exception, environment: Mapping[str, str]) -> None:
    """To the controller, if that started this image."""
    if environment.get(OWNER_VARIABLE):
        problems = (each.removeprefix("DOCUMENT:1: ") for each in explain(error).splitlines())
        write_exit_result(Result(Verdict.FAILED, "; ".join(problems)))


def plugin_for(kind: str) -> type[ScenarioPlugin]:
    return type(plugin_class_of(kind), (ScenarioPlugin,), {"kind": kind})


def _connection_of(lib_kubernetes: Any) -> Connection:
    # krkn-lib's helpers swallow errors and have no deadlines, so only its connection is taken.
    if isinstance(lib_kubernetes, Connection):
        return lib_kubernetes
    # Its own reading of the file has lost `as` and `proxy-url`.
    if path := lib_kubernetes.get_kubeconfig_path():
        return from_kubeconfig([Path(path)], None)
    return Connection.from_configuration(lib_kubernetes.api_client.configuration)
