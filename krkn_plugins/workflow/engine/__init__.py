"""The workflow's logic as a pure function: `step(state, event) -> (state, commands)`."""
