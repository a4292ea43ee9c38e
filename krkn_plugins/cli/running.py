"""`run` and `inject`."""

from typing import Any, NoReturn

import click

from krkn_plugins.base.cancel import Cancel, cancel_on_signals
from krkn_plugins.cli.flags import CHECK, PATHS, SCOPE, SET, flags, given_by, load_bundle, with_check
from krkn_plugins.documents.bundle import Bundle
from krkn_plugins.documents.catalog import find_kind
from krkn_plugins.documents.reader import read_paths
from krkn_plugins.installed_kinds import all_kinds
from krkn_plugins.launch.checks import refuse_to_overwrite
from krkn_plugins.launch.run import launch
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.image import tag_of
from krkn_plugins.model.options import LogFormat, RunOptions
from krkn_plugins.model.words import suggestion
from krkn_plugins.packaging.inputs import DEBUG, global_inputs, image_inputs, run_inputs
from krkn_plugins.packaging.labels import summary_of
from krkn_plugins.packaging.request import Given
from krkn_plugins.report.log_lines import log_to_stderr
from krkn_plugins.report.output_queue import exit_with

RUN_INPUTS = [SCOPE, *run_inputs(), *global_inputs()]


@click.command(params=[PATHS, SET, *CHECK, *flags(RUN_INPUTS)])
def run(paths: tuple[str, ...], settings: tuple[str, ...], **parsed: Any) -> None:
    """Run scenario files. A PATH is a file, a folder, or - for standard input."""
    given = given_by(RUN_INPUTS, parsed)
    refuse_to_overwrite(paths, given.options())
    start(with_check(load_bundle(read_paths(paths), given, settings, given.stored), parsed), given.options(), given)


def start(bundle: Bundle, options: RunOptions, given: Given) -> NoReturn:
    api = given.api()
    log_to_stderr(debug=given.values.get(DEBUG) == "true", as_json=options.log_format is LogFormat.JSON)
    cancel = Cancel()
    with cancel_on_signals(cancel):
        exit_with(launch(bundle, options, api, cancel).exit_status)


class _Kinds(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [tag_of(kind.__name__) for kind in all_kinds()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not (kind := find_kind(cmd_name)):
            if ctx.resilient_parsing:  # A shell is completing a word.
                return None
            raise InputError(f"{cmd_name} is not a kind; {suggestion(cmd_name, self.list_commands(ctx))}")
        # A whole document is for `run`.
        inputs = [each for each in (*image_inputs(kind.__name__), *global_inputs()) if each.path[0] != "source"]

        def inject_kind(**parsed: Any) -> None:
            given = given_by(inputs, parsed)
            start(with_check(given.bundle(kind.__name__), parsed), given.options().bounded(), given)

        params = [*flags(inputs, switches_take_values=True), *CHECK]
        return click.Command(cmd_name, params=params, callback=inject_kind, help=summary_of(kind.__name__))


@click.group(cls=_Kinds, subcommand_metavar="KIND [FLAGS]...")
def inject() -> None:
    """Run one kind of fault from flags, with no file."""
