"""What a container's probes and hooks really do, as far as their commands tell."""

import re

from krkn_plugins.model.objects import Json

_SHELL = r"((\S*/)?(ba|da|a)?sh -[a-z]*c )?"
_DOES_NOTHING = re.compile(rf"{_SHELL}((\S*/)?true|:|exit 0|sleep 0|(\S*/)?echo\b[^;&|`$>]*)")
_ONLY_LOOKS = re.compile(rf"{_SHELL}(\S*/)?(cat|test|\[|ls|stat|pgrep|pidof|kill -0|nc -z\w*) [^;&|`]*")


def does_nothing(action: Json) -> bool:
    """For a probe or a hook."""
    return bool(_DOES_NOTHING.fullmatch(_command_of(action))) or action.get("sleep", {}).get("seconds") == 0


def needs_an_answer(probe: Json | None) -> bool:
    """A file, a process and an open port are all still there when the app hangs."""
    if not probe or "tcpSocket" in probe:
        return False
    return not (does_nothing(probe) or _ONLY_LOOKS.fullmatch(_command_of(probe)))


def pre_stop_of(container: Json) -> Json | None:
    hook: Json | None = container.get("lifecycle", {}).get("preStop")
    return None if not hook or does_nothing(hook) else hook


def pre_stop_seconds(container: Json) -> int:
    hook = pre_stop_of(container) or {}
    slept = re.findall(r"\bsleep ([0-9]{1,6})s?\b", _command_of(hook))
    return int(hook.get("sleep", {}).get("seconds", 0)) + sum(map(int, slept))


def words_of(probe: Json) -> set[str]:
    return set(re.findall(r"[-\w]+", _command_of(probe)))


def _command_of(action: Json) -> str:
    return " ".join(action.get("exec", {}).get("command", ())).strip()
