"""Whole runs. The command line and the ScenarioPlugins both come through here."""
