"""Writes and reads undo records, which are ConfigMaps in the target namespace."""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass

from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.resources import CONFIG_MAPS
from krkn_plugins.cluster.transport import ApiError
from krkn_plugins.faults.base.applied import AppliedFault
from krkn_plugins.faults.base.change import Change
from krkn_plugins.faults.base.context import Context
from krkn_plugins.faults.base.record import DATA_KEY, RECORD_NUMBERS, Record
from krkn_plugins.faults.journal import v1
from krkn_plugins.model.image import RECORD_LABEL
from krkn_plugins.model.lifetime import Lifetime
from krkn_plugins.model.measurements import FaultState
from krkn_plugins.model.objects import Json


@dataclass(frozen=True)
class Records:
    readable: list[Record]
    """Oldest first."""
    unreadable: list[str]


def draft_record(context: Context, change: Change, lifetime: Lifetime, max_duration: float | None = None) -> Record:
    options, outlasts_step = context.options, lifetime in (Lifetime.WORKFLOW, Lifetime.UNTIL_ROLLBACK)
    run = (outlasts_step and options.parent_run_id) or context.run_id
    return Record(
        namespace=context.namespace,
        run=run,
        # Not a counter, since a workflow's steps and its later processes write under one run.
        number=secrets.randbelow(RECORD_NUMBERS),
        at=round(context.api.now(), 6),
        scenario=context.recorder.subject.name,
        change=change,
        lifetime=lifetime,
        workflow=options.workflow or options.keep_for,
        parent=None if options.parent_run_id == run else options.parent_run_id,
        max_duration=max_duration if lifetime is Lifetime.WORKFLOW else None,
    )


def record_change(fault: AppliedFault, change: Change, max_duration: float | None = None) -> None:
    """A record whose creation got no answer may exist, so the fault keeps it."""
    fault.change, fault.record = change, draft_record(fault.context, change, fault.lifetime, max_duration)
    try:
        fault.context.api.create(CONFIG_MAPS, fault.record.namespace, fault.record.as_config_map())
    except ApiError as error:
        if not error.maybe_applied:
            fault.record = None
        if not (error.status == 409 and error.maybe_applied):
            raise
    fault.state = FaultState.RECORDED


def read_records(api: Api, namespace: str) -> Records:
    found = api.list(CONFIG_MAPS, namespace, read_record, labelSelector=f"{RECORD_LABEL}=undo").items
    readable = sorted((each for each in found if isinstance(each, Record)), key=lambda each: each.at)
    return Records(readable, [each for each in found if isinstance(each, str)])


def read_record(config_map: Json) -> Record | str:
    """The record, or why there is none."""
    from krkn_plugins.faults.journal.stored_record import StoredRecord

    name, namespace = config_map["metadata"]["name"], config_map["metadata"]["namespace"]
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        fields = json.loads(text := config_map["data"][DATA_KEY])
        if fields["version"] == 1:
            text, fields = v1.stamped_text(fields), v1.as_version_2(fields)
        stored = {key: value for key, value in StoredRecord.model_validate(fields) if key != "version"}
        record = Record(**stored, stored=text)
        if (record.name, record.namespace) == (name, namespace):
            return record
    return f"ConfigMap {name} is not an undo record that this release can read, and was left alone"
