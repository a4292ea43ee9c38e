"""Gathers refusals, so that one message names all that is wrong."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from krkn_plugins.model.errors import InputError


class Problems:
    def __init__(self, most: float = math.inf) -> None:
        """Once it has `most`, it raises them without waiting for the rest."""
        self._most = most
        self.found: dict[str, None] = {}

    @contextmanager
    def gathered(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.found |= dict.fromkeys(error.problems)
            if len(self.found) >= self._most:
                self.raise_any()

    def raise_any(self) -> None:
        if self.found:
            raise InputError(*self.found) from None
