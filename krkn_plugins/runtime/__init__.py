"""Runs one scenario: its schedule, guards and ticks."""
