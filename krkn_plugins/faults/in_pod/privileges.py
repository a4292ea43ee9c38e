"""The privileges that an injector asks for, and what to do where they are refused."""

from collections.abc import Sequence

from krkn_plugins.model.objects import Json

_BASELINE_CAPABILITIES = (
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP"),
    *("SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
)
_POD_SECURITY_WAY_OUT = "label the namespace pod-security.kubernetes.io/enforce=privileged, or have this user exempted"


def security_context(capabilities: Sequence[str], user: int) -> Json:
    """A capability works only for root."""
    return {
        "runAsUser": 0 if capabilities else user,
        "runAsNonRoot": not capabilities and user != 0,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"], "add": list(capabilities)},
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def pod_security_refusal(level: str, capabilities: Sequence[str]) -> str | None:
    allowed = {"baseline": _BASELINE_CAPABILITIES, "restricted": ()}.get(level, capabilities)
    if not (refused := ", ".join(each for each in capabilities if each not in allowed)):
        return None
    enforced = f"the namespace enforces Pod Security {level}"
    return f"{enforced}, which refuses an injector with {refused}; {_POD_SECURITY_WAY_OUT}"


def explain_refusal(said: str, capabilities: Sequence[str], on_openshift: bool) -> str | None:
    """For what the API server said of an injector."""
    if "PodSecurity" in said:
        return f"Pod Security refuses its injector: {said}; {_POD_SECURITY_WAY_OUT}"
    if "security context constraint" in said or (on_openshift and capabilities):
        needs = f"root and {', '.join(capabilities)}" if capabilities else "its user"
        return (
            f"its injector was refused: {said}; on OpenShift it needs a security context constraint that allows {needs}"
        )
    return None
