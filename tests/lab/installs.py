"""Installs another package without disturbing the environment that the tests share."""

import sys
import sysconfig

from tests.command import ROOT
from tests.lab.space import shell


def install_on_top(package, venv):
    """Returns the Python of a new environment, which sees this one's libraries too."""
    shell(sys.executable, "-m", "venv", "--without-pip", venv)
    [libraries] = venv.glob("lib/*/site-packages")
    (libraries / "outer.pth").write_text(f"{ROOT}\n{sysconfig.get_path('purelib')}\n")
    python = venv / "bin/python"
    shell(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-deps", "--editable", package)
    return python
