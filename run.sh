#!/bin/bash
# The entry point of every image: validates the variables, renders the scenario and runs it.
set -euo pipefail

# An ignored argument could be a `--dry-run`.
if (($#)); then
  echo "this image takes variables, not arguments: write -e DRY_RUN=true, not --dry-run" >&2
  exit 2
fi

export HOME=/home/krkn PYTHONPATH=/opt/krkn-plugins PYTHONDONTWRITEBYTECODE=1
exec "$(command -v python3.11 || command -v python3)" -P -m krkn_plugins.plugin.start
