"""Reads what happened in the namespace during a tick that did not pass."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from krkn_plugins.base import clock
from krkn_plugins.cluster.resources import EVENTS
from krkn_plugins.cluster.view import ClusterView
from krkn_plugins.faults.base.context import Context
from krkn_plugins.model.causes import Evidence, WarningEvent, diagnosis_of
from krkn_plugins.model.errors import Cancelled, ChaosError
from krkn_plugins.model.events import Diagnosis
from krkn_plugins.model.measurements import Measurements

T = TypeVar("T")


def diagnose(measured: Measurements, context: Context) -> Diagnosis | None:
    """None if no fault was started, or the run is ending."""
    unread: list[str] = []

    def read(what: Callable[[], list[T]]) -> list[T]:
        try:
            return context.cancel.interruptible(what)
        except ChaosError as error:
            unread.append(str(error))
            return []

    with suppress(Cancelled):
        if measured.started:
            api, namespace = context.api, context.namespace
            warnings = partial(api.list, EVENTS, namespace, WarningEvent.from_json, fieldSelector="type=Warning")
            pods, events = read(ClusterView(api, namespace).pods), read(lambda: warnings().items)
            return diagnosis_of(Evidence(measured, pods, events, api.now() - clock.now(), unread))
    return None
