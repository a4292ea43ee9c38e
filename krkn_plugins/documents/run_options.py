"""The RunOptions document: how a file that the Krkn engine runs says what flags would."""

from collections.abc import Sequence

from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.model.image import OPTIONS_KIND
from krkn_plugins.model.options import RunOptions
from krkn_plugins.model.spec import parse
from krkn_plugins.model.words import folded


def split_options(sources: Sequence[RawDocument]) -> tuple[RunOptions, list[RawDocument]]:
    options, rest = RunOptions(), []
    for source in sources:
        if folded(source.kind) == folded(OPTIONS_KIND):
            settings = {key: value for key, value in source.data.items() if folded(key) != "kind"}
            given = parse(RunOptions, settings, source.locate)
            options = options.model_copy(update={name: getattr(given, name) for name in given.model_fields_set})
        else:
            rest.append(source)
    return options, rest
