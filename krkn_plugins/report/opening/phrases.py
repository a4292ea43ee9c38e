"""What the sentences are put together from."""

from collections.abc import Iterable

from krkn_plugins.model.words import counted, some
from krkn_plugins.report import shape

_NOUNS = {"requests": "test request", "journeys": "test journey", "writes": "test write"}


def amount(count: int, noun: str, plural: str | None = None) -> str:
    """As `counted`, with commas between the thousands."""
    return f"{count:,}" + counted(count, noun, plural).removeprefix(str(count))


def listed(items: Iterable[str], limit: int = 3) -> str:
    """Such as `a, b and c`, with no repeats."""
    names = list(dict.fromkeys(items))
    if len(names) > limit + 1:
        return some(names, limit)
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def named(noun: str, names: Iterable[str]) -> str:
    """Such as `the pods a and b`."""
    different = list(dict.fromkeys(names))
    return f"the {noun}{'s' * (len(different) > 1)} {listed(different)}"


def sentence(text: str) -> str:
    """Not for a text that starts with a name, whose case must stay."""
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?", "!")))


def were(count: int) -> str:
    return "was" if count == 1 else "were"


def operations(count: int, load: shape.Load) -> str:
    if load.get("counts") == "runs":
        return f"{amount(count, 'run')} of the test command"
    return amount(count, _NOUNS.get(load.get("counts", ""), "test request"))
