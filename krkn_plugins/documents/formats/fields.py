"""Reads a map of another tool's file, so that no key of it is dropped in silence.

A reader does one of four things with each key: it reads the value and honours it, declares it `harmless`, has it
`left_out` with a note, or refuses it. Last, it calls `refuse_unread` on the root, which covers every block under it.
"""

from collections.abc import Collection, Hashable, Iterator
from functools import cache
from itertools import islice
from typing import Any, NoReturn, TypeVar, cast, overload

from pydantic import create_model

from krkn_plugins.documents.reader import RawDocument
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.spec import Blank, Locator, Spec, parse
from krkn_plugins.model.words import folded, suggestion

T = TypeVar("T")
F = TypeVar("F", bound="Fields")

KEPT_BY_KUBERNETES = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields", "finalizers"),
    *("ownerReferences", "deletionTimestamp", "deletionGracePeriodSeconds"),
)
_MOST_PROBLEMS = 20
_LARGEST_NUMBER = 2**63 - 1


class Fields:
    def __init__(self, data: object, locate: Locator, notes: list[str]) -> None:
        """`notes` gets a sentence wherever the meaning differs here."""
        if not isinstance(data, dict) and not _is_unset(data):
            raise InputError(f"{locate(())}: should be a map of keys and values")
        self._data: dict[str, Any] = data if isinstance(data, dict) else {}
        self._asked: dict[str, str] = {}
        self._read: set[str] = set()
        self._settled: set[str] = set()
        self._refused: dict[str, str] = {}
        self._blocks: dict[str, Fields] = {}
        self._lists: dict[str, list[Fields]] = {}
        self._adopted: list[Fields] = []
        self.locate = locate
        self.notes = notes

    @classmethod
    def of(cls, source: RawDocument) -> "Fields":
        return cls(source.data, source.locate, [])

    def __contains__(self, key: str) -> bool:
        """To ask this does not count as reading the key."""
        self._asked[folded(key)] = key
        return not _is_unset(self._data.get(self._spelt(key)))

    def __bool__(self) -> bool:
        return bool(self._data)

    def names(self) -> list[str]:
        return list(self._data)

    def raw(self, key: str) -> Any:
        self._asked[folded(key)] = key
        self._read.add(self._spelt(key))
        return self._data.get(self._spelt(key))

    @overload
    def get(self, key: str, sort: type[T], default: T) -> T: ...

    @overload
    def get(self, key: str, sort: type[T]) -> T | None: ...

    def get(self, key: str, sort: type[T], default: T | None = None) -> T | None:
        """An empty value is unset."""
        if key not in self:
            return default
        found = parse(
            _holder(cast(Hashable, sort)),
            {"value": self.raw(key)},
            lambda path: self.locate((self._spelt(key), *path[1:])),
        )
        value: T = vars(found)["value"]
        # Readers compute with these, and a float cannot hold every whole number.
        if isinstance(value, int | float) and abs(value) > _LARGEST_NUMBER:
            self.refuse(key, "is too large a number")
        return value

    def require(self, key: str, sort: type[T]) -> T:
        if (value := self.get(key, sort)) is None:
            self.refuse(key, "is required")
        return value

    def text(self, key: str, default: str = "") -> str:
        return self.get(key, str, default).strip()

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        if not (given := self.text(key, default or "")):
            self.refuse(key, f"is required; write one of {', '.join(choices)}")
        if not (found := next((each for each in choices if folded(each) == folded(given)), None)):
            self.refuse(key, f"{given} is not known; {suggestion(given, choices)}")
        return found

    def texts(self, key: str) -> list[str]:
        """A list, or one piece of text with commas. In a variable, the text may have the brackets of a list."""
        if isinstance(given := self.raw(key), str):
            return list(filter(None, (each.strip(" '\"") for each in given.strip().strip("[]").split(","))))
        return [each.strip() for each in self.get(key, list[str], [])]

    def block(self, key: str) -> "Fields":
        if (spelt := self._spelt(key)) not in self._blocks:
            self._blocks[spelt] = Fields(self.raw(key), lambda path: self.locate((spelt, *path)), self.notes)
        return self._blocks[spelt]

    def blocks(self, key: str) -> list["Fields"]:
        if (spelt := self._spelt(key)) not in self._lists:
            self._lists[spelt] = [
                Fields(each, RawDocument(None, self.locate).at(spelt, index), self.notes)
                for index, each in enumerate(self.get(key, list[Any], []))
            ]
        return self._lists[spelt]

    def adopt(self, other: F) -> F:
        """Has `refuse_unread` cover a map that the reader put together, such as from a list of variables."""
        self._adopted.append(other)
        return other

    def place(self, key: str) -> str:
        return self.locate((self._spelt(key),))

    def note(self, key: str, difference: str) -> None:
        self.notes.append(f"{self.place(key)}: {difference}")

    def refuse(self, key: str, why: str) -> NoReturn:
        raise InputError(f"{self.place(key)}: {why}")

    def refuse_any(
        self, *keys: str, why: str = "cannot be honoured here, and to drop it could widen the fault"
    ) -> None:
        if problems := [f"{self.place(each)}: {why}" for each in keys if each in self]:
            raise InputError(*problems)

    def refuse_later(self, *keys: str, why: str) -> None:
        """`refuse_unread` refuses those that are there, so that one refusal can name all that a file lacks here."""
        self._refused |= {each: f"{self.place(each)}: {why}" for each in keys if each in self}
        self.harmless(*keys, why=why)

    def refuse_blanks(self, *keys: str) -> None:
        """A key that has lost its value, such as to wrong indentation, would select everything."""
        for key in (each for each in keys or self._data if isinstance(self._data.get(self._spelt(each)), Blank)):
            self.refuse(key, "has no value; give one or remove the key")

    def harmless(self, *keys: str, why: str) -> None:
        """These keys, with all that is under them, change nothing about what is hit, how hard, when, or the verdict."""
        if not why:
            raise ValueError("a harmless key needs its reason")
        self._asked |= {folded(each): each for each in keys}
        self._settled |= set(map(self._spelt, keys))

    def left_out(self, *keys: str, why: str = "has no equivalent, and is left out") -> None:
        """The user is told `why`. It is for what neither widens nor weakens a fault or a check."""
        for key in (each for each in keys if each in self):
            self.note(key, why)
        self.harmless(*keys, why=why)

    def undeclared(self) -> list[str]:
        """Of this map alone. Where the tool's source shows that it ignores these too, they may be `left_out`."""
        known = self._read | self._settled
        return [key for key, value in self._data.items() if key not in known and not _is_unset(value)]

    def refuse_unread(self) -> None:
        """Refuses each key that the reader did nothing with, here or in any block that came from here."""
        if problems := list(islice(self._problems(), _MOST_PROBLEMS)):
            raise InputError(*problems)

    def _problems(self, is_settled: bool = False) -> Iterator[str]:
        yield from self._refused.values()
        for key in () if is_settled else self.undeclared():
            same = self._asked.get(folded(key))
            if same and self._spelt(same) != key:
                yield f"{self.place(key)}: is given twice, also as {self._spelt(same)}"
            elif same:
                yield f"{self.place(key)}: cannot be honoured beside the other keys here"
            else:
                yield f"{self.place(key)}: unknown key; {suggestion(key, self._asked.values())}"
        under = [*self._blocks.items(), *((key, block) for key, blocks in self._lists.items() for block in blocks)]
        for key, block in under:
            yield from block._problems(is_settled or key in self._settled)
        for block in self._adopted:
            yield from block._problems(is_settled)

    def finish(self, *harmless: str, strictly: bool = True) -> None:
        """For the readers of other packages that end each map by itself. It is always strict."""
        self._settled |= set(map(self._spelt, harmless))
        for key in (each for each in self.undeclared() if folded(each) not in self._asked):
            self.refuse(key, f"unknown key; {suggestion(key, self._asked.values())}")

    def _spelt(self, key: str) -> str:
        return key if key in self._data else next((each for each in self._data if folded(each) == folded(key)), key)


def _is_unset(value: object) -> bool:
    return isinstance(value, Blank) or value in (None, "", [], {})


@cache
def _holder(sort: Any) -> type[Spec]:
    return create_model("Holder", __base__=Spec, value=(sort, ...))
