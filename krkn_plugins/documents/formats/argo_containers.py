"""The containers of ChaosCenter's workflows: those that run an engine, install, clean up or sleep."""

import posixpath
import re
import shlex
from dataclasses import dataclass, field
from itertools import groupby

from krkn_plugins.documents.formats.fields import Fields
from krkn_plugins.documents.formats.litmus_engine import OWN_PODS

_LONGEST_SCRIPT = 16_384
_LITMUS_OBJECT = r"chaos(engine|result|experiment)s?(\.litmuschaos\.io)?"
_HUB = (
    r"https://(hub\.litmuschaos\.io|(raw\.githubusercontent|github)\.com/litmuschaos/chaos-charts)/"
    r"\S*/(experiments?|fault)\.yaml"
)


@dataclass
class Work:
    """What a container does."""

    engine: str = ""
    """The path of the ChaosEngine that it runs to its end."""
    installs: list[tuple[str, str]] = field(default_factory=list)
    """Each namespace, with the path of the file or folder that is applied to it."""
    applies: bool = False
    cleans_up: bool = False
    sleeps: float = 0


def work_of(container: Fields, image: str, words: list[str]) -> Work | None:
    """`words` are its command and arguments. It gives None for a container that is none of the stock ones."""
    container.harmless(
        "name", "resources", "imagePullPolicy", "securityContext", "volumeMounts", "workingDir", why=OWN_PODS
    )
    if sum(map(len, words)) > _LONGEST_SCRIPT:
        return None
    if re.split("[:@]", image.rpartition("/")[2])[0] == "litmus-checker" and "command" not in container:
        flags = _flags(words)
        is_stock = flags and {name for name, _ in flags} <= {"file", "saveName"}
        return Work(engine=path) if flags and is_stock and (path := dict(flags).get("file")) else None
    if "command" not in container:
        return None
    if len(words) == 3 and re.fullmatch(r"(/bin/)?(ba)?sh", words[0]) and words[1] == "-c":
        commands = _commands(words[2])
    else:
        commands = [words]
    work = Work()
    if not commands or not all(_add(work, each) for each in commands):
        return None
    return work


def _commands(script: str) -> list[list[str]]:
    """It gives none for a script that is more than a row of plain commands."""
    if re.search("[$`<>()]", script):
        return []
    commands = []
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        try:
            parts = groupby(list(words), lambda word: word in ("&&", "||", ";", "|"))
        except ValueError:
            return []
        commands += [list(part) for is_between, part in parts if not is_between]
    return commands


def _add(work: Work, command: list[str]) -> bool:
    match command:
        case ["true"] | ["echo", *_] | ["set", "-e" | "-ex" | "-eu" | "-x"]:
            return True
        case ["sleep", length] if found := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,6})?)([smhd]?)", length):
            work.sleeps += float(found[1]) * {"m": 60, "h": 3600, "d": 86_400}.get(found[2], 1)
            return True
        case ["kubectl", "delete", kinds, *rest] if re.fullmatch(rf"{_LITMUS_OBJECT}(,{_LITMUS_OBJECT})*", kinds):
            work.cleans_up = True
            return not any(re.fullmatch("-f.*|--filename.*", each) for each in rest)
        case ["kubectl", "apply", *rest] if flags := _flags(rest):
            namespace = next((value for name, value in flags if name in ("n", "namespace")), "")
            paths = [value for name, value in flags if name in ("f", "filename") and not re.fullmatch(_HUB, value)]
            work.applies = True
            work.installs += ((namespace, each) for each in paths)
            return {name for name, _ in flags} <= {"f", "filename", "n", "namespace"}
    return False


def _flags(words: list[str]) -> list[tuple[str, str]] | None:
    """It gives None unless each word is a flag or a flag's value."""
    flags, rest = [], iter(words)
    for word in rest:
        name, has_value, value = word.partition("=")
        if not name.startswith("-"):
            return None
        flags.append((name.lstrip("-"), value if has_value else next(rest, "")))
    return flags


def is_applied(path: str, given: str) -> bool:
    """Whether `kubectl apply -f given` reads that file."""
    path, given = posixpath.normpath(path), posixpath.normpath(given)
    return path == given or (posixpath.dirname(path) == given and path.endswith((".yaml", ".yml", ".json")))
