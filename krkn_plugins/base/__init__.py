"""Time, threads, cancellation and the event log, which every higher layer uses."""
