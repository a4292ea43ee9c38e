"""Finds a slip in the name of a metric, which Prometheus answers as it does a query that rightly finds nothing."""

import re
from collections.abc import Collection

_TEXTS_AND_COMMENTS = re.compile(r"""(["'])(?:\\.|(?!\1)[^\\])*\1|`[^`]*`|#.*""")
_LABELS_AND_RANGES = re.compile(
    r"\{[^}]*\}|\[[^]]*\]|\b(?:by|without|on|ignoring|group_left|group_right)\b\s*(?:\([^)]*\))?", re.IGNORECASE
)
_NAME = re.compile(r"(?<![\w:])[a-zA-Z_:][\w:]*+(?!\s*\()")


def unknown_in(query: str, known: Collection[str]) -> list[str]:
    bare = _LABELS_AND_RANGES.sub(" ", _TEXTS_AND_COMMENTS.sub(" ", query))
    # A single word may be a keyword, or ALERTS.
    return [each for each in dict.fromkeys(_NAME.findall(bare)) if re.search("[_:]", each) and each not in known]


def misspelt(query: str, known: Collection[str]) -> tuple[str, str] | None:
    """A name in the query, and the known one that it nearly is. Any other may appear with the first error."""
    unknown = unknown_in(query, known)
    return next(((name, other) for name in unknown for other in known if _is_a_slip(name, other)), None)


def _is_a_slip(name: str, other: str) -> bool:
    """One letter is wrong, missing or extra, two are swapped, or they differ in case or by the ending _total."""
    name, other = name.lower(), other.lower()
    if name.removesuffix("_total") == other.removesuffix("_total"):
        return True
    words, others = (set(re.split("[_:]", each)) for each in (name, other))
    # Siblings differ in a word that is short or has a digit: rx and tx, 4xx and 5xx, rate1h and rate1d.
    if any(len(each) <= 2 or re.search(r"\d", each) for each in words - others):
        return False
    while name and other and name[0] == other[0]:
        name, other = name[1:], other[1:]
    while name and other and name[-1] == other[-1]:
        name, other = name[:-1], other[:-1]
    if re.search(r"\d", name + other):  # As in node_load and node_load1.
        return False
    return max(len(name), len(other)) == 1 or (len(name) == 2 and name == other[::-1])
