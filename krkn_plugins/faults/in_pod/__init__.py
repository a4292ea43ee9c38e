"""Faults that an injector makes from inside a pod, as an ephemeral container."""
