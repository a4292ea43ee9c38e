"""Runs the benchmarks that are named, or all of them."""

import sys
from importlib import import_module

ALL = ("workflow_scale", "load_rate", "endless_memory")

for name in sys.argv[1:] or ALL:
    print(f"== {name}", flush=True)
    import_module(f"benchmarks.{name}").main()
