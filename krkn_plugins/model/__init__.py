"""Values, events and errors. Nothing here does I/O."""
