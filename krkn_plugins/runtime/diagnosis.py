"""Reads what happened in the namespace during a tick."""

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


def restarts_of_others(measured: Measurements, context: Context) -> list[str]:
    """They do not fail a tick, but a pass must not hide them. The pods of a node's fault may not be readable."""
    held = [each.target for each in measured.started if each.lifetime.is_held and each.target.kind != "Node"]
    with suppress(Cancelled, ChaosError):
        pods = context.cancel.interruptible(ClusterView(context.api, context.namespace).pods) if held else []
        restarted = Evidence(measured, pods, (), context.api.now() - clock.now(), ()).restarted
        return [f"{each.target} restarted meanwhile" for each in restarted if each.target not in held]
    return []
