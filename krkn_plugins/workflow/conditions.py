"""A condition's CEL expression, over `templates` and `parameters`."""

import json
import re
from collections.abc import Collection, Mapping
from itertools import islice

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.status import Status
from krkn_plugins.model.verdicts import Phase
from krkn_plugins.model.words import suggestion

LONGEST_EXPRESSION = 4096
MOST_COST_IN_ALL = 1_000_000
_MOST_COST = 100_000
LONGEST_IN_ALL = 200_000
_MOST_COST_TRIED = 100
_SAMPLED = 3
_FIELDS = ("phase", "message")
_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_REFERENCE = re.compile(
    rf"{_STRING}|(?<![\w.])(?P<root>templates|parameters)\b"
    rf"(?:\.(?P<dotted>\w+(?:-\w+)*)(?![-\w(])|\[\s*(?P<quoted>{_STRING})\s*\])?"
    rf"(?P<rest>\.(?P<field>\w+)(?![\w(])(?:\s*[=!]=\s*(?P<compared>{_STRING}))?)?"
)
_NOT_CODE = re.compile(r"""//.*|[rR]('''|\"\"\"|'|")[\s\S]*?\1|('''|\"\"\"|'|")(?:\\.|[^\\])*?\2""")
_OTHER_COMPARISON = re.compile(rf"{_STRING}\s*[=!]=\s*(?=templates\.[\w-]+\.phase\b)|\.phase\s+in\s*\[[^\]]*\]")
_MACRO = r"\.\s*(?:all|exists|exists_?[oO]ne|map|filter)\s*\("
_MACRO_VARIABLE = re.compile(rf"{_MACRO}\s*(\w+)")


class Condition:
    """Raises ValueError for an expression that could only fail or mislead when its turn came."""

    def __init__(self, expression: str, templates: Collection[str], parameters: Mapping[str, str]) -> None:
        import cel

        self._templates = templates
        self._parameters = dict(parameters)
        self.named: set[str] = set()
        self._reads_all = False
        try:
            self._program = cel.compile(_REFERENCE.sub(self._rewrite, expression))
        except ValueError as error:
            detail = re.search(r"ERROR: <input>:\S+ (.{1,120})", str(error))
            raise ValueError(f"is not valid CEL: {detail[1]}" if detail else str(error)) from None
        known = ("templates", "parameters", *_MACRO_VARIABLE.findall(expression))
        for name in self._program.variables():
            if name not in known:
                raise ValueError(f"{name} is not known here; put text in quotes, or {suggestion(name, known)}")
        for compared in (
            each for found in _OTHER_COMPARISON.finditer(expression) for each in re.findall(_STRING, found[0])
        ):
            _check_field("phase", compared)
        items = max(len(templates) * self._reads_all, len(parameters))
        self.cost = len(self._read) + _passes(expression, items)
        """At most how many values it goes through."""
        if self.cost > _MOST_COST:
            raise ValueError(f"may go through more than the limit of {_MOST_COST:,} values; nest fewer loops")
        # A few templates show a mistake as well as all of them would.
        sample = {*self.named, *islice(self._read, _SAMPLED)}
        for phase in Phase if _passes(expression, max(len(sample), len(parameters))) <= _MOST_COST_TRIED else ():
            try:
                self._evaluate(dict.fromkeys(sample, Status(phase)))
            except ChaosError as error:
                raise ValueError(str(error)) from None

    @property
    def _read(self) -> Collection[str]:
        return self._templates if self._reads_all else self.named

    def holds(self, steps: Mapping[str, Status]) -> bool:
        return self._evaluate({name: steps[name] for name in self._read})

    def _evaluate(self, steps: Mapping[str, Status]) -> bool:
        templates = {name: {"phase": str(step.phase), "message": step.message} for name, step in steps.items()}
        try:
            value = self._program.execute({"templates": templates, "parameters": self._parameters})
        except Exception as error:
            raise ChaosError(f"the expression cannot be worked out: {type(error).__name__}: {error}") from None
        if not isinstance(value, bool):
            raise ChaosError(f"the expression should give true or false, not {value!r}")
        return value

    def _rewrite(self, found: re.Match[str]) -> str:
        """CEL would read `templates.my-step` as a subtraction."""
        root, name = found["root"], found["dotted"] or (found["quoted"] and found["quoted"][1:-1])
        if not name:
            self._reads_all |= root == "templates"
            return found[0]
        known = self._templates if root == "templates" else self._parameters
        if name not in known:
            raise ValueError(f"no {root[:-1]} is named {name}; {suggestion(name, known)}")
        if root == "templates":
            self.named.add(name)
            _check_field(found["field"], found["compared"])
        return f"{root}[{json.dumps(name, ensure_ascii=False)}]{found['rest'] or ''}"


def _passes(expression: str, items: int) -> int:
    """A bound on the passes of its loops, none of which can be interrupted. The longest list has that many `items`."""
    code = _NOT_CODE.sub("", expression)
    open_loops, deepest = list[bool](), 0
    for token in re.findall(rf"{_MACRO}|[()]", code):
        open_loops = open_loops[:-1] if token == ")" else [*open_loops, token != "("]
        deepest = max(deepest, sum(open_loops))
    literals = max((each.count(",") + 1 for each in re.findall(r"[\[{].*[\]}]", code, re.DOTALL)), default=1)
    # Each `map` can multiply the size of what it was given.
    growth = (code.count("+") + literals) ** len(re.findall(r"\.\s*map\s*\(", code))
    return int((max(items, literals) * (code.count("+") + 1)) ** deepest * growth)


def _check_field(field: str | None, compared: str | None) -> None:
    if field and field not in _FIELDS:
        raise ValueError(f"a template has no {field}; {suggestion(field, _FIELDS)}")
    if field == "phase" and compared and compared[1:-1] not in list(Phase):
        raise ValueError(f"{compared} is not a phase; {suggestion(compared[1:-1], map(str, Phase))}")
