"""Many reports over time."""
