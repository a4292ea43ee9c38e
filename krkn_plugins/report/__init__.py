"""Turns the event log into logs, reports and Krkn telemetry."""
