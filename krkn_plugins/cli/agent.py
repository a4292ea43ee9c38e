"""`agent`: what runs in the pod of `from: cluster`."""

from functools import partial
from pathlib import Path

import click

from krkn_plugins.audit.looking import FIND_GRPC_URLS, LOOK_AT_PORTS
from krkn_plugins.base.cancel import Cancel, cancel_on_signals
from krkn_plugins.injector.orders import input_lines
from krkn_plugins.load.agent import HEARTBEAT_FILE, serve
from krkn_plugins.load.names import FIND_NAMES
from krkn_plugins.load.senders import SEND_LOAD, TELL_THE_SCHEME
from krkn_plugins.load.shared_agent import taking_jobs
from krkn_plugins.load.writes.jobs import MAKE_SCRATCH, READ_BACK, REMOVE_SCRATCH
from krkn_plugins.middleware.support.readers import READ_PROBES

WORKS = (
    SEND_LOAD,
    TELL_THE_SCHEME,
    READ_PROBES,
    FIND_NAMES,
    LOOK_AT_PORTS,
    FIND_GRPC_URLS,
    MAKE_SCRATCH,
    REMOVE_SCRATCH,
    READ_BACK,
)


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
