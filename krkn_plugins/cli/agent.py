"""`agent`: what runs in the pod of `from: cluster`."""

from functools import partial
from pathlib import Path

import click

from krkn_plugins.base.cancel import Cancel, cancel_on_signals
from krkn_plugins.injector.orders import input_lines
from krkn_plugins.load.agent import HEARTBEAT_FILE, serve
from krkn_plugins.load.names import FIND_NAMES
from krkn_plugins.load.senders import SEND_LOAD
from krkn_plugins.load.shared_agent import taking_jobs
from krkn_plugins.middleware.support.readers import READ_PROBES

WORKS = (SEND_LOAD, READ_PROBES, FIND_NAMES)


@click.command(hidden=True)
@click.argument("order")
def agent(order: str) -> None:
    with cancel_on_signals(finish := Cancel()):
        serve(
            (*WORKS, taking_jobs(WORKS, input_lines())),
            order,
            partial(print, flush=True),
            Path(HEARTBEAT_FILE).read_text,
            finish,
        )
