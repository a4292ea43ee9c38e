"""Reads a secret when it is needed, so that a rotated file is read anew."""

import os
from pathlib import Path

from krkn_plugins.model.errors import InputError
from krkn_plugins.model.secret import AnyUrl, Secret, shown_url

_LARGEST_FILE = 96 * 1024
revealed: set[str] = set()
"""So far in this process. They are masked in text that comes from the app."""


def reveal(secret: Secret) -> str:
    text = _read(secret)
    if secret.as_data() != text:  # A URL with no login or query is no secret.
        revealed.add(text)
    return text


def _read(secret: Secret) -> str:
    if secret.source == "text":
        return secret.content
    if secret.is_in_the_cluster:
        raise InputError(f"the Secret {secret.content} can be given only to a pod of `from: cluster`")
    if secret.source == "env":
        if secret.content not in os.environ:
            raise InputError(f"the variable {secret.content} is not set")
        return os.environ[secret.content]
    try:
        with Path(secret.content).open(encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_FILE + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {secret.content}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    if len(text) > _LARGEST_FILE:
        raise InputError(f"{secret.content} is larger than the limit of {_LARGEST_FILE // 1024} KiB")
    return text.rstrip("\r\n")


def reveal_url(url: Secret) -> str:
    try:
        shown_url(text := reveal(url).strip(), isinstance(url, AnyUrl))
    except ValueError as error:
        raise InputError(f"{url.content}: {error}") from None
    return text
