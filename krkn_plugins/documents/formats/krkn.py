"""Krkn's config.yaml with the scenario files that it names, or one such file by itself."""

import os
from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.flow import Flow, Step, in_turn, pause, paused
from krkn_plugins.documents.formats.krkn_files import steps_of, type_by_shape, type_named
from krkn_plugins.documents.formats.krkn_keys import bind_to_cluster, pass_over_unknown, seconds
from krkn_plugins.documents.formats.krkn_triggers import trigger_steps
from krkn_plugins.documents.problems import Problems
from krkn_plugins.documents.reader import RawDocument, read_paths
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.objects import Json
from krkn_plugins.model.values import Duration
from krkn_plugins.workflow.spec import MOST_TEMPLATES

_REPORTING = "it only says how Krkn reports a run"
_TOO_MANY = f"with its iterations, it should come to between 1 and {MOST_TEMPLATES:,} files and steps"


def read(source: RawDocument) -> Flow | None:
    if source.kind:
        return None
    if source.get("kraken") is not None:
        return _config(Fields.of(source), Path(source.file), source.namespace)
    if not (sort := type_by_shape(source)):
        return None
    if not (steps := steps_of(source, sort, notes := list[str]())):
        raise InputError(f"{source.locate(())}: has no fault, and no check that can be made here")
    # No name comes from the file's, since the name seeds the draw and a file may be renamed.
    return Flow("krkn", steps, notes, goes_on_after_failure=not _has_later_fault(steps), is_nameless=True)


def _has_later_fault(steps: Sequence[Step]) -> bool:
    """Krkn goes on to the next file after a failure, but leaves the rest of this one."""
    return any(each.after and each.kind not in ("", "DevDemo") for each in steps)


def _config(top: Fields, file: Path, namespace: str | None) -> Flow:
    kraken, tunings, problems = top.block("kraken"), top.block("tunings"), Problems()
    triggers: list[Step] = []
    with problems.gathered():
        triggers = trigger_steps(top.block("triggers"))
    for declare in (_cerberus, _monitoring, _virtual_machines, _reporting):
        with problems.gathered():
            declare(top)
    rounds, wait = _rounds(tunings), seconds(tunings, "wait_duration", 60)
    named = _named_files(kraken, problems)
    if len(named) * rounds > MOST_TEMPLATES or not (named or problems.found):
        kraken.refuse("chaos_scenarios", _TOO_MANY)
    files, parts = [], list[list[Step]]()
    for entry, key, name in named:
        with problems.gathered():
            sort, source = type_named(entry, key), _read_file(entry, key, name, file)
            files.append((source, sort))
            parts.append(steps_of(source, sort, top.notes))
        if sum(map(len, parts)) * rounds > MOST_TEMPLATES:
            kraken.refuse("chaos_scenarios", _TOO_MANY)
    problems.raise_any()
    parts += [steps_of(source, sort, []) for source, sort in files * (rounds - 1)]
    stops = any(map(_has_later_fault, parts))
    if stops and len(parts) > 1:
        kraken.note("chaos_scenarios", "a file has faults in turn, so a failure ends the run, and not only that file")
    if not any(parts):
        kraken.refuse("chaos_scenarios", "has no fault, and no check that can be made here")
    probes = list(_health_checks(top.block("health_checks")))
    rested = [each for part in parts for each in (part, pause(wait, tunings))]
    # The wait after the last file matters only to the health checks.
    steps = in_turn(rested if probes else rested[:-1])
    if probes:
        _add_health_checks(steps, probes)
    bind_to_cluster([each for each in steps if each.kind], kraken)
    if triggers and not namespace and all("namespacePattern" in each.place for each in steps if each.kind):
        triggers[0].place = {"namespace": "default"}  # It waits once, and not in each namespace.
    steps = in_turn([triggers, steps])
    steps = paused(steps) if _is_held(kraken) else steps
    for each in (kraken, tunings):
        pass_over_unknown(each, "signal_state", "wait_duration")
    pass_over_unknown(top, "triggers", "cerberus", "health_checks", "tunings")
    top.refuse_unread()
    named_files = [Path(source.file) for source, _ in files]
    return Flow("krkn", steps, top.notes, goes_on_after_failure=not stops, is_nameless=True, files=named_files)


def _rounds(tunings: Fields) -> int:
    if tunings.get("daemon_mode", bool):
        tunings.note("daemon_mode", "the scenarios run once, and not for ever")
        tunings.harmless("iterations", why="Krkn ignores it in daemon mode")
        return 1
    if not 0 < (rounds := tunings.get("iterations", int, 1)) <= MOST_TEMPLATES:
        tunings.refuse("iterations", f"should be from 1 to {MOST_TEMPLATES:,}")
    return rounds


def _is_held(kraken: Fields) -> bool:
    """A pause needs the server that could end it, and a stop does not."""
    state = kraken.choice("signal_state", ("RUN", "PAUSE", "STOP"), "RUN")
    if serves := kraken.get("publish_kraken_status", bool):
        kraken.note("publish_kraken_status", "no status is served; `krkn-plugins stop` ends a run")
    kraken.harmless("signal_address", "port", why="where the status is served")
    return state == "STOP" or (state == "PAUSE" and bool(serves))


def _cerberus(top: Fields) -> None:
    cerberus = top.block("cerberus")
    if cerberus.get("cerberus_enabled", bool):
        cerberus.refuse("cerberus_enabled", "its signal would stop the run, and is not read; use `abortConditions`")
    off = "Cerberus is off"
    # krkn-hub's own config has the misspelling.
    cerberus.harmless("cerberus_url", "check_application_routes", "check_applicaton_routes", why=off)
    top.block("kraken").harmless("exit_on_failure", why=off)
    pass_over_unknown(cerberus, "cerberus_enabled")


def _monitoring(top: Fields) -> None:
    block = top.block("performance_monitoring")
    if checks := [each for each in ("enable_alerts", "check_critical_alerts") if block.get(each, bool)]:
        why = "an alert would fail the run, and none is read; set it to False, or use a `testing` block after `convert`"
        raise InputError(*(f"{block.place(each)}: {why}" for each in checks))
    if block.get("enable_metrics", bool):
        block.note("enable_metrics", "no metrics are collected from Prometheus")
    block.harmless("prometheus_url", "prometheus_bearer_token", "alert_profile", why="no alert is checked")
    block.harmless("uuid", "metrics_profile", why=_REPORTING)
    pass_over_unknown(block, "check_critical_alerts")


def _virtual_machines(top: Fields) -> None:
    checks = top.block("kubevirt_checks")
    if "namespace" in checks:
        if checks.get("exit_on_failure", bool):
            checks.refuse("exit_on_failure", "a virtual machine that is down would fail the run, and none is checked")
        top.note("kubevirt_checks", "no virtual machine is checked")
    top.harmless("kubevirt_checks", why="without a namespace and exit_on_failure, it cannot fail a run")


def _reporting(top: Fields) -> None:
    if top.block("elastic").get("enable_elastic", bool):
        top.note("elastic", "nothing is sent to Elasticsearch")
    if "api_url" in top.block("telemetry") and top.block("telemetry").get("enabled", bool, True):
        top.note("telemetry", "no telemetry is sent")
    top.harmless("elastic", "telemetry", "resiliency", why=_REPORTING)
    top.harmless("simple_health_checks", why="it checks nothing")
    top.block("kraken").harmless("generate_pdf_report", why=_REPORTING)
    top.block("kraken").harmless("auto_rollback", "rollback_versions_directory", why="every fault is undone here")


def _named_files(kraken: Fields, problems: Problems) -> list[tuple[Fields, str, str]]:
    """Each with its entry, and the type that is the entry's key."""
    found = []
    for entry in filter(None, kraken.blocks("chaos_scenarios")):
        key, *others = entry.names()
        entry.left_out(*others, why="as in Krkn, only the first type of an entry runs; give this one a `-` of its own")
        with problems.gathered():
            for given in entry.get(key, list[str | list[str]], []):
                if isinstance(given, list) and given[1:]:
                    entry.note(key, f"the script {given[1]} is not run")
                found.append((entry, key, given if isinstance(given, str) else next(iter(given), "")))
    return found


def _read_file(entry: Fields, key: str, name: str, config: Path) -> RawDocument:
    # Path raises on a name that is too long.
    found = next(filter(os.path.isfile, (name, str(config.parent / name))), None)
    if not found:
        entry.refuse(key, f"there is no file {name}, in the working directory or beside the config")
    if len(documents := read_paths(["./-" if found == "-" else found])) != 1:
        entry.refuse(key, f"{name} should hold one YAML document, and has {len(documents)}")
    return documents[0]


def _add_health_checks(steps: Sequence[Step], probes: list[Json]) -> None:
    """Krkn reads them throughout. A pause cannot hold a probe, so it becomes a DevDemo that waits."""
    place: Json = {}
    for step in steps:
        if not step.kind and step.fields["duration"]:
            step.kind, step.fields, step.place = "DevDemo", {"wait": step.fields["duration"]}, place
        if step.kind:
            step.blocks.setdefault("steadyState", {})["during"] = probes
            place = step.place


def _health_checks(checks: Fields) -> Iterator[Json]:
    interval, entries = seconds(checks, "interval", 2) or Duration(2), checks.blocks("config")
    pass_over_unknown(checks, "config")
    for each in entries:
        each.harmless("url", "bearer_token", "auth", "verify_url", "exit_on_failure", why="read below, given a url")
        pass_over_unknown(each, "url")
    for number, each in enumerate((each for each in entries if "url" in each), 1):
        header = each.text("bearer_token") and f"Bearer {each.text('bearer_token')}"
        if login := ":".join(each.texts("auth")):
            header = f"Basic {b64encode(login.encode(errors='replace')).decode()}"
        if not each.get("exit_on_failure", bool):
            each.note("exit_on_failure", "a check that fails always fails the run here")
        http: Json = {"url": each.text("url"), "headers": {"Authorization": header} if header else None}
        http |= {"skipTlsVerify": not each.get("verify_url", bool, True) or None}
        yield {"name": f"health-{number}", "type": "http", "http": http, "interval": interval, "timeout": Duration(3)}
