"""The real Krkn engine: putting the plugins in a checkout, and starting it."""

import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.model.engine_settings import NOT_PASSED_ON, EngineSettings
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import IMAGE_ENGINE, plugin_class_of, plugin_module_of
from krkn_plugins.model.objects import Json
from krkn_plugins.plugin.adapter import SIGNAL_MARK
from krkn_plugins.plugin.render import templates

# The factory rejects a folder whose name holds "scenario" or "plugin".
SHIM_FOLDER = "krkn/scenario_plugins/chaos_kinds"


def install_shims(checkout: Path) -> list[Path]:
    folder = checkout / SHIM_FOLDER
    if not (folder.parent / "abstract_scenario_plugin.py").is_file():
        raise InputError(f"{checkout} is not a Krkn checkout: it has no krkn/scenario_plugins")
    template = templates.get_template("shim.py.j2")
    shims = {folder / f"{plugin_module_of(kind)}.py": kind for kind in image_kinds()}
    try:
        folder.mkdir(exist_ok=True)
        (folder / "__init__.py").touch()
        for stale in set(folder.glob("*_scenario_plugin.py")) - shims.keys():
            stale.unlink()
        for path, kind in shims.items():
            path.write_text(template.render(kind=kind, class_name=plugin_class_of(kind)))
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    return list(shims)


def is_in_image() -> bool:
    return Path(IMAGE_ENGINE).exists()


def config_sections(settings: EngineSettings, environment: Mapping[str, str]) -> Json:
    problems = [
        f"{name}: this setting of Krkn's is not offered here"
        for name in NOT_PASSED_ON
        if environment.get(name, "").lower() not in ("", "false")
    ]
    if not is_in_image():
        problems += (f"{name}: needs an image that is built on Krkn's, with --base" for name in settings.switches)
    if problems:
        raise InputError(*problems)
    sections = settings.model_dump(by_alias=False)
    check = sections.pop("health_check")
    # A login goes to an unverified server only if the user has said so.
    if settings.health_check.bearer_token and "verify_url" not in settings.health_check.model_fields_set:
        check["verify_url"] = True
    if settings.elastic.password and "verify_certs" not in settings.elastic.model_fields_set:
        sections["elastic"]["verify_certs"] = True
    sections["health_checks"] = {"interval": check.pop("interval"), "config": [check] if check["url"] else []}
    sections["performance_monitoring"] |= {
        "prometheus_url": environment.get("PROMETHEUS_URL"),
        "prometheus_bearer_token": environment.get("PROMETHEUS_TOKEN"),
    }
    return sections


def run_engine(config: Path) -> int:
    """As a child: it sets no signal handler for its first seconds, and PID 1 would drop the signal."""
    command = [sys.executable, IMAGE_ENGINE, "--config", str(config), "--output", str(config.parent / "kraken.report")]
    with subprocess.Popen(command, cwd=Path(IMAGE_ENGINE).parent) as engine:

        def pass_on(_number: int, _frame: object) -> None:
            config.with_name(SIGNAL_MARK).touch()
            engine.terminate()

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, pass_on)
        status = engine.wait()
    return 1 if status == -signal.SIGTERM else status
