"""How long a fault lasts. It is fixed when a tick is planned, and stored in the undo record."""

from enum import StrEnum


class Lifetime(StrEnum):
    INSTANT = "instant"
    """It happens once, like a kill, and has no undo."""
    TICK = "tick"
    WORKFLOW = "workflow"
    UNTIL_ROLLBACK = "until-rollback"
    """The change is no fault in itself, and stands unless its workflow rolls back."""

    @property
    def is_held(self) -> bool:
        """Whether it is kept in place for a time, and must then be undone."""
        return self in (Lifetime.TICK, Lifetime.WORKFLOW)
