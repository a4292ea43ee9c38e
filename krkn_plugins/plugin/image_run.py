"""What an image does with its variables: validate, render, and hand over to an engine."""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from krkn_plugins.cluster.access import connect
from krkn_plugins.cluster.api import Api
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.http_api import HttpApi
from krkn_plugins.cluster.token_relay import relaying_token
from krkn_plugins.coordination.runs import recover_when_silent
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.launch.checks import check_options, refuse_left_out
from krkn_plugins.launch.named_cluster import refuse_other_cluster
from krkn_plugins.model.engine_settings import EngineSettings
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.image import (
    DOCKER_SOCKET,
    IMAGE_HTML_REPORT,
    KIND_VARIABLE,
    REPOSITORY_VARIABLE,
    WORKFLOW_KIND,
    tag_of,
)
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.release import FIRST_VERSION, STARTER_VARIABLE, VERSION
from krkn_plugins.packaging.inputs import (
    DEBUG,
    DOCUMENT,
    DOCUMENT_PATH,
    engine_inputs,
    global_inputs,
    image_inputs,
    twins_among,
)
from krkn_plugins.packaging.request import Given
from krkn_plugins.plugin import engine, host
from krkn_plugins.plugin.adapter import SCORE_MARK, plugin_for, report_refusal
from krkn_plugins.plugin.render import render_config, render_scenario
from krkn_plugins.report.log_lines import log_to_stderr, logger


def given_by(environment: Mapping[str, str], kind: str) -> Given:
    if environment.get("SIMULATE"):
        raise InputError("SIMULATE: the variable of the input `simulate` is DRY_RUN")
    defaults = {"REPOSITORY": environment.get(REPOSITORY_VARIABLE, "")}
    if kind == WORKFLOW_KIND:
        defaults["RUNNER"] = "docker" if Path(DOCKER_SOCKET).exists() else "pod"
    inputs = [*image_inputs(kind), *global_inputs(), *engine_inputs()]
    values = {each: environment.get(each.variable) or defaults.get(each.variable) for each in inputs}
    for twin, original in twins_among(inputs):
        # In a graph plan, krknctl mounts the file and does not set its variable.
        mounted = environment.get(twin.variable) or (twin.mount_path if Path(twin.mount_path).exists() else None)
        receiver = DOCUMENT_PATH if original is DOCUMENT else original
        if mounted and (given := next(filter(values.get, (original, receiver)), None)) and values[given] != mounted:
            raise InputError(f"{given.variable} is set, and a file is mounted for {twin.variable}; keep one")
        values[receiver] = mounted or values[receiver]
    return Given(inputs, {each: value for each, value in values.items() if value}, lambda each: each.variable)


def run_image(environment: Mapping[str, str], on_scored: Callable[[], object]) -> int:
    log_to_stderr(
        debug=environment.get(DEBUG.variable, "").lower() in ("1", "t", "true"),
        as_json=environment.get("LOG_FORMAT", "").lower() == "json",
    )
    try:
        return _run(environment, on_scored)
    except ChaosError as error:
        report_refusal(error, environment)
        for problem in str(error).splitlines():
            logger.error("%s", problem)
        return 2 if isinstance(error, InputError) else 1


def _run(environment: Mapping[str, str], on_scored: Callable[[], object]) -> int:
    if not (kind := environment.get(KIND_VARIABLE)):
        raise InputError("this is the base image; run one of the scenario images that are built on it")
    _refuse_other_starter(environment)
    given = given_by(environment, kind)
    bundle, options = given.bundle(kind), _with_image_outputs(given.options().bounded(), kind)
    sections = engine.config_sections(given.section("engine", EngineSettings), environment)
    connection = connect(given.access(), environment)
    refuse_other_cluster(bundle, connection)  # What is rendered for the engine names no kubeconfig.
    check_options(bundle, options)
    refuse_left_out(bundle, options)
    for warning in (*bundle.warnings, *bundle.left_out):
        logger.warning("%s", warning)
    try:
        folder = Path(tempfile.mkdtemp(prefix="krkn-plugins-"))
    except OSError:
        raise InputError("/tmp must be writable; with a read-only root, add `--tmpfs /tmp`") from None
    scenario, config, kubeconfig = folder / "scenario.yaml", folder / "config.yaml", folder / "kubeconfig"
    text, secrets = render_scenario(bundle, options)
    scenario.write_bytes(text.encode())
    os.environ.update(secrets)
    config.write_text(render_config(kind, scenario, kubeconfig, sections))
    if engine.is_in_image():
        status = _run_engine(config, kubeconfig, connection, bundle, options)
    else:
        status = host.run_config(config, plugin_for(kind)(), connection)
    if (folder / SCORE_MARK).exists():
        on_scored()
    return status


def _refuse_other_starter(environment: Mapping[str, str]) -> None:
    """For a starter that could not read this image's labels, or is too old to."""
    is_started = environment.get("STEP_RUN_ID") or environment.get("KRKN_PLUGINS_RUN_ID")
    starter = environment.get(STARTER_VARIABLE, FIRST_VERSION)
    # A workflow that has begun may have faults to lift.
    if is_started and starter != VERSION and not environment.get("CONTINUE"):
        raise InputError(
            f"refused: this image is of version {VERSION}, and krkn-plugins {starter} started it; "
            f"use krkn-plugins {VERSION}, or build and push the images with {starter}"
        )


def _run_engine(config: Path, kubeconfig: Path, connection: Connection, bundle: Bundle, options: RunOptions) -> int:
    token_file = kubeconfig.with_name("token")
    token_file.write_text(connection.token())
    kubeconfig.write_bytes(connection.as_kubeconfig_file(str(token_file) if connection.renew else None))
    with relaying_token(connection, token_file.write_bytes, logger.warning):
        status = engine.run_engine(config)
    if status < 0 and not options.step_run_id and any(each.keeps_records for each in bundle.scenarios):
        logger.error("the engine died of signal %d; lifting what it left", -status)
        _lift_leftovers(HttpApi(connection), {each.namespace for each in bundle.scenarios})
    return 1 if status else 0


def _lift_leftovers(api: Api, namespaces: set[str]) -> None:
    for namespace in namespaces:
        for cleanup in recover_when_silent(api, namespace):
            for each in cleanup.undone:
                logger.warning("%s", each)


def _with_image_outputs(options: RunOptions, kind: str) -> RunOptions:
    """The score that clients read and, where the root is writable, the page that the operator collects."""
    collected = not options.step_run_id and os.access(Path(IMAGE_HTML_REPORT).parent, os.W_OK)
    html = options.html or (IMAGE_HTML_REPORT if collected else None)
    return options.model_copy(update={"image_tag": tag_of(kind), "html": html})
