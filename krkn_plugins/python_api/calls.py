"""`run` and `fault`."""

import os
import traceback
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from krkn_plugins.base.block import Block
from krkn_plugins.cluster.access import connect
from krkn_plugins.documents.bundle import Bundle, assemble
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.documents.stored import in_cluster
from krkn_plugins.launch.checks import refuse_to_overwrite
from krkn_plugins.middleware.support.check import check_of
from krkn_plugins.model.errors import ChaosError, InputError
from krkn_plugins.model.words import printable
from krkn_plugins.packaging.request import checked_namespace
from krkn_plugins.python_api.background import BackgroundRun
from krkn_plugins.python_api.keywords import request_from, settings_from
from krkn_plugins.python_api.report import Report

_LONGEST_ERROR = 300


class FaultWarning(UserWarning):
    """A `with fault(...)` block raised nothing, and yet the run did not pass."""


class HeldFault:
    def __init__(self, background: BackgroundRun) -> None:
        self._background = background

    @property
    def report(self) -> Report:
        """It is there once the `with` block has ended."""
        if self._background.report is None:
            raise ChaosError("there is no report until the `with` block has ended")
        return self._background.report


def run(
    *paths: str | os.PathLike[str],
    namespace: str | None = None,
    parameters: Mapping[str, object] | None = None,
    check: str | Sequence[str] | None = None,
    check_timeout: str | None = None,
    **flags: object,
) -> Report:
    """Runs files or folders as `krkn-plugins run` does. `parameters` is its `--set`, and `flags` are its other flags.

    It raises InputError for bad input, and ChaosError if a fault could not be lifted.
    """
    if strangers := [each for each in paths if not isinstance(each, str | os.PathLike)]:
        raise InputError(f"give each path as an argument of its own, and not {strangers[0]!r}")
    if not isinstance(parameters or {}, Mapping):
        raise InputError("parameters: should be a dict of names and values")
    files, (options, access) = [os.fspath(each) for each in paths], settings_from(flags)
    refuse_to_overwrite(files, options)
    values = {name: str(value) for name, value in (parameters or {}).items()}
    stored = in_cluster(lambda: connect(access, os.environ))
    bundle = assemble(read_paths(files), checked_namespace(namespace, "namespace"), values, stored)
    return BackgroundRun(_with_check(bundle, check, check_timeout), options, access).to_its_end()


@contextmanager
def fault(
    kind: str,
    /,
    *,
    namespace: str,
    check: str | Sequence[str] | None = None,
    check_timeout: str | None = None,
    **fields: object,
) -> Iterator[HeldFault]:
    """Holds one fault while the block runs, for at most its `duration`, and lifts it however the block ends.

    `fields` are the kind's fields, and any flags of `run`. If the fault cannot be put in place, it raises ChaosError
    and the block does not run.
    """
    bundle, options, access = request_from(kind, namespace, fields)
    block = Block()
    bundle = replace(bundle, runnables=[replace(each, block=block) for each in bundle.scenarios])
    background = BackgroundRun(_with_check(bundle, check, check_timeout), options, access)
    held, raised = HeldFault(background), None
    with background.running(on_done=block.may_go_on.set):
        block.may_go_on.wait()
        try:
            if block.has_begun:
                yield held
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException as error:  # What `pytest.fail` raises is no Exception.
            # The run goes on to await the recovery, so that the next test finds the app whole.
            raised, block.failure = error, f"the `with` block raised {_first_line(error)}"
        block.end.request("the end of the block")
    if raised:
        raise raised
    if not block.has_begun:
        raise ChaosError(f"the fault was not put in place: {held.report.message}")
    if not held.report.passed:
        warnings.warn(FaultWarning(f"{kind} ended {held.report.verdict}: {held.report.message}"), stacklevel=3)


def _with_check(bundle: Bundle, command: object, timeout: object) -> Bundle:
    if command is None and timeout is None:
        return bundle
    return bundle.checked_by(check_of(command, timeout, ("check", "check_timeout")))


def _first_line(error: BaseException) -> str:
    return printable(traceback.format_exception_only(error)[0].splitlines()[0][:_LONGEST_ERROR])
