"""Runs one scenario: its schedule, guards, actions and recovery."""
