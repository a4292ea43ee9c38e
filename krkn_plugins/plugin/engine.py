"""The real Krkn engine: putting the plugins in a checkout, and starting it."""

import signal
import subprocess
import sys
from pathlib import Path

from krkn_plugins.documents.catalog import image_kinds
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import plugin_class_of, plugin_module_of
from krkn_plugins.plugin.render import templates

IMAGE_CHECKOUT = Path("/home/krkn/kraken")
ENTRY_SCRIPT = "run_kraken.py"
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


def run_engine(config: Path) -> int:
    """As a child: it sets no signal handler for its first seconds, and PID 1 would drop the signal."""
    command = [
        sys.executable,
        ENTRY_SCRIPT,
        "--config",
        str(config),
        "--output",
        str(config.parent / "kraken.report"),
    ]
    with subprocess.Popen(command, cwd=IMAGE_CHECKOUT) as engine:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: engine.terminate())
        return 0 if engine.wait() == 0 else 1
