"""What the author of a rule imports."""

from krkn_plugins.audit.app import App, Dependency
from krkn_plugins.audit.component import Component, seconds_to_fail
from krkn_plugins.audit.outcome import Outcome
from krkn_plugins.audit.rule import BudgetRule, DependencyRule, Fix, NotTried, Rule, Suspicion
from krkn_plugins.audit.trial import (
    LONGEST_HOLD,
    PATIENCE_SECONDS,
    Trial,
    cut,
    evict,
    on_dependency,
    on_one_pod,
    refuse,
)
from krkn_plugins.load.checks import Limits

__all__ = [
    "LONGEST_HOLD",
    "PATIENCE_SECONDS",
    "App",
    "BudgetRule",
    "Component",
    "Dependency",
    "DependencyRule",
    "Fix",
    "Limits",
    "NotTried",
    "Outcome",
    "Rule",
    "Suspicion",
    "Trial",
    "cut",
    "evict",
    "on_dependency",
    "on_one_pod",
    "refuse",
    "seconds_to_fail",
]
