"""Measures how targets come back after a fault."""
