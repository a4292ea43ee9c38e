"""Runs a command in a pod, through the kubernetes library's stream."""

from krkn_plugins.cluster.connection import Connection
from krkn_plugins.model.errors import ChaosError

_LONGEST_OUTPUT = 200


def load_stream_library() -> None:
    """That takes longer than a probe may."""
    import kubernetes.stream  # noqa: F401


def run_in_pod(
    connection: Connection, namespace: str, pod: str, container: str, command: list[str], timeout: float
) -> tuple[int, str]:
    """Its exit status, and the end of its standard error."""
    from kubernetes import client, config, stream

    if connection.act_as:  # The library would leave that out, and act with the user's own rights.
        raise ChaosError("a command cannot be run as another user, which the kubeconfig asks for")
    configuration = client.Configuration()
    config.load_kube_config_from_dict(connection.as_kubeconfig(), client_configuration=configuration)
    configuration.proxy = connection.proxy or configuration.proxy
    request = client.CoreV1Api(client.ApiClient(configuration)).connect_get_namespaced_pod_exec
    try:
        channel = stream.stream(
            request, pod, namespace, container=container, command=command, stderr=True, _preload_content=False
        )
    except Exception as error:
        # Its later parts quote the headers of the answer.
        reason = str(getattr(error, "reason", error)).partition(" -+-")[0]
        raise ChaosError(f"cannot run a command in Pod {pod}: {reason}") from None
    try:
        channel.run_forever(timeout)
        if channel.is_open():
            raise ChaosError(f"its command in Pod {pod} timed out")
        errors = str(channel.read_stderr(0)).strip()[-_LONGEST_OUTPUT:]
        try:
            return int(channel.returncode), errors
        except (ValueError, KeyError, TypeError):
            raise ChaosError(f"its command did not start in Pod {pod}; is {command[0]} in the image?") from None
    finally:
        channel.close()
