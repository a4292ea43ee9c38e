"""Properties of a kind that have been renamed. Another package's kind may still read or override the old names."""

from typing import TYPE_CHECKING, Any

_RENAMED = {"head_start": "start_delay", "rhythm": "schedule_text", "patience": "effective_recovery_timeout"}


class ReleasedNames:
    if not TYPE_CHECKING:

        def __init_subclass__(cls, **settings: Any) -> None:
            super().__init_subclass__(**settings)
            for old, new in _RENAMED.items():
                if old in vars(cls):
                    setattr(cls, new, vars(cls)[old])
                elif isinstance(found := getattr(cls, new, None), property):
                    setattr(cls, old, found)
