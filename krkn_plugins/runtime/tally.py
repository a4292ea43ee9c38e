"""A released import path. The names are in `krkn_plugins` too."""

from krkn_plugins.model.verdicts import Outcome, TickResult

__all__ = ["Outcome", "TickResult"]
