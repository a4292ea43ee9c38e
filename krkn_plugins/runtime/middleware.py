"""A released import path. The names are in `krkn_plugins` too."""

from krkn_plugins.authoring.middleware import Inner, Middleware, TickScope, Wrapper

__all__ = ["Inner", "Middleware", "TickScope", "Wrapper"]
