"""What can wrap any kind: one file a block of YAML. `steadyState` is in `steady_state.py`; nothing registers it."""
