"""What `from krkn_plugins import ...` offers to a program that runs scenarios."""

# Every name that is imported here is public, also to a user's strict type checker.
# mypy: implicit-reexport
# ruff: noqa: F401

from krkn_plugins.model.errors import InputError
from krkn_plugins.python_api.calls import FaultWarning, HeldFault, fault, run
from krkn_plugins.python_api.report import Report
