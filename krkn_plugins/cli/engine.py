"""`engine`."""

from pathlib import Path

import click

from krkn_plugins.base.extras import require_extra


@click.group()
def engine() -> None:
    """Work with a checkout of the Krkn engine."""


@engine.command()
@click.argument("checkout", metavar="DIR", type=click.Path(path_type=Path))
def install(checkout: Path) -> None:
    """Make every kind a plugin of the Krkn checkout in DIR.

    This package must be installed in the Python that runs the engine.
    """
    require_extra("krkn", "the Krkn engine", "like Krkn, it needs Python 3.11 or 3.12")
    from krkn_plugins.plugin.engine import install_shims

    for shim in install_shims(checkout):
        click.echo(shim)
