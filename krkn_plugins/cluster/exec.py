"""Runs a command in a pod, through the kubernetes library's stream."""

from urllib.parse import urlencode

from krkn_plugins.cluster.connection import Connection
from krkn_plugins.cluster.resources import POD_EXEC
from krkn_plugins.model.errors import ChaosError

_LONGEST_OUTPUT = 200


def load_stream_library() -> None:
    """That takes longer than a probe may."""
    import krkn_plugins.cluster.exec_stream  # noqa: F401


def run_in_pod(
    connection: Connection, namespace: str, pod: str, container: str, command: list[str], timeout: float
) -> tuple[int, str]:
    """Its exit status, and the end of its standard error."""
    from krkn_plugins.cluster.exec_stream import ExecStream

    query = urlencode({"container": container, "command": command, "stderr": "true"}, doseq=True)
    try:
        channel = ExecStream(connection, f"{POD_EXEC.path(namespace, pod)}?{query}", timeout)
    except Exception as error:
        # Its later parts quote the headers of the answer.
        raise ChaosError(f"cannot run a command in Pod {pod}: {str(error).partition(' -+-')[0]}") from None
    try:
        channel.run_forever(timeout)
        if channel.is_open():
            raise ChaosError(f"its command in Pod {pod} timed out, and may still be running")
        errors = str(channel.read_stderr(0)).strip()[-_LONGEST_OUTPUT:]
        try:
            return int(channel.returncode), errors
        except (ValueError, KeyError, TypeError):
            raise ChaosError(f"its command did not start in Pod {pod}; is {command[0]} in the image?") from None
    finally:
        channel.close()
