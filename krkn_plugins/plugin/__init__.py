"""The Krkn side: ScenarioPlugins, an image's start-up, the built-in host and the engine's shims."""
