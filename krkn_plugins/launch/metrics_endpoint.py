"""Serves a run's metrics, if it is to have any."""

from contextlib import ExitStack

from krkn_plugins.authoring.kind import Scenario
from krkn_plugins.base.event_log import Listener
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import RunOptions
from krkn_plugins.report.log_lines import logger

DEFAULT_ADDRESS = ":9090"


def serve_metrics(bundle: Bundle, options: RunOptions, until: ExitStack) -> list[Listener]:
    """Unasked, only for a run with no end: any other is gone before it could be scraped."""
    endless = any(isinstance(each, Scenario) and each.spec.is_endless(options) for each in bundle.runnables)
    address = options.metrics_addr or (DEFAULT_ADDRESS if endless else "off")
    if address == "off":
        return []
    from krkn_plugins.report.metrics import Metrics

    metrics, (host, _, port) = Metrics(), address.rpartition(":")
    try:
        until.enter_context(metrics.served(host.strip("[]") or "0.0.0.0", int(port)))
    except (OSError, OverflowError) as error:
        if options.metrics_addr:
            raise InputError(f"cannot serve metrics on {address}: {error}") from None
        logger.warning("no metrics are served: %s is taken; choose another METRICS_ADDR", address)
        return []
    return [metrics.on_event]
