"""A released import path. The name is in `krkn_plugins` too."""

from krkn_plugins.faults.base.context import Context

__all__ = ["Context"]
