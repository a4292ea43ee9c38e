"""Scaling or restarting a workload, and seeing it fully available again."""
