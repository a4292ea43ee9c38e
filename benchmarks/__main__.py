"""Runs the benchmarks that are named, or all of them."""

import subprocess
import sys

ALL = (
    "first_fault",
    "many_pods",
    "recovery_time",
    "image",
    "image_build",
    "controller",
    "workflow_scale",
    "load_rate",
    "journey_rate",
    "endless_memory",
    "write_checker",
    "trend",
    "failovers",
    "dependency_faults",
    "node_outage",
    "cpu_stress",
    "io_fault",
    "shop",
    "audit",
)

for name in sys.argv[1:] or ALL:
    print(f"== {name}", flush=True)
    # Each in a process of its own, since a child's peak memory counts its parent's.
    subprocess.run([sys.executable, "-uc", f"from benchmarks.{name} import main; main()"], check=True)
