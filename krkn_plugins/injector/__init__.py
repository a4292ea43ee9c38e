"""What runs inside a target pod. It uses the standard library alone, to start fast and stay small.

The names here are the API for writing an effect.
"""

from krkn_plugins.injector.effect import Effect, EffectError, tool
from krkn_plugins.injector.protocol import Measure

__all__ = ["Effect", "EffectError", "Measure", "tool"]
