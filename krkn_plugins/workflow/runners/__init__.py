"""Where a scenario runs: in this process or in a container."""
