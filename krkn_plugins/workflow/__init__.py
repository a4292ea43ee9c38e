"""Workflows: their spec, a pure engine, its driver, and the runners of steps."""
