"""Runs in an image's build, since a package that loads on the builder's Python may not on the image's."""

import platform
import sys
from importlib.metadata import entry_points

if __name__ == "__main__":
    points = entry_points()
    for group in (each for each in points.groups if each.startswith("krkn_plugins.")):
        for point in points.select(group=group):
            try:
                point.load()
            except Exception as error:
                sys.exit(f"{point.value} does not load on the image's Python {platform.python_version()}: {error!r}")
