"""The only code that talks to a registry. It pulls no layer and needs no Docker engine."""
