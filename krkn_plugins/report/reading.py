"""Reads the JSON reports of this and every earlier release."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from krkn_plugins.base.files import read_at_most
from krkn_plugins.model.errors import InputError
from krkn_plugins.report import shape
from krkn_plugins.report.compare import LARGEST_REPORT_MIB


@cache
def _adapter() -> TypeAdapter[shape.Report]:
    return TypeAdapter(shape.Report)


def read_report(path: str) -> shape.Report:
    try:
        return _adapter().validate_python(json.loads(read_at_most(Path(path), LARGEST_REPORT_MIB)))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its top level"
        raise InputError(f"{path}: is not a report: {place}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not the JSON that --report writes: {error}") from None


def files_in(paths: Sequence[str], complain: Callable[[str], None]) -> Iterator[str]:
    """Each file that is named, and each .json file at any depth of a folder."""
    walked: set[str] = set()
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 (pathlib's tests raise where there is no permission)
            yield path
            continue
        walk = os.walk(path, onerror=lambda error: complain(f"{error.filename}: {error.strerror}"), followlinks=True)
        for folder, folders, names in walk:
            if (real := os.path.realpath(folder)) in walked:
                folders.clear()
                continue
            walked.add(real)
            folders.sort()
            for file in sorted(str(Path(folder, each)) for each in names if each.lower().endswith(".json")):
                # A pipe that nobody named would be waited for without end.
                if os.path.exists(file) and not os.path.isfile(file):  # noqa: PTH110, PTH113
                    complain(f"{file}: is not a regular file")
                else:
                    yield file
