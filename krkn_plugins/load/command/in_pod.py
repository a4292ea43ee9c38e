"""Runs a command in a restricted pod of its own image. That pod only waits, so nothing runs once the run has gone."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from krkn_plugins.base import clock
from krkn_plugins.base.cancel import Cancel
from krkn_plugins.cluster.exec import Commands, Place, TimedOut, load_stream_library
from krkn_plugins.faults.base.context import Context
from krkn_plugins.load.agent import ENDS_AFTER_SILENCE_SECONDS, HEARTBEAT_FILE
from krkn_plugins.load.agent_manifest import CONTAINER, pinned
from krkn_plugins.load.command.runs import Ran, RunOnce
from krkn_plugins.load.own_pod import POLL_SECONDS, OwnPod
from krkn_plugins.load.spec import LoadSpec
from krkn_plugins.model.errors import ChaosError
from krkn_plugins.model.pod_state import state_of, with_advice
from krkn_plugins.runtime.secret_values import reveal

_GRACE_SECONDS = 2
_WAIT = f"""
trap 'exit 0' TERM
last=
while read -r beat <{HEARTBEAT_FILE}; [ "$beat" != "$last" ]; do
  last=$beat
  sleep {ENDS_AFTER_SILENCE_SECONDS} &
  wait $! || exit
done
"""
# The run does not know what the kubelet gave, so those values are masked here. $0 has the names of their variables.
# Their parts between signs are masked too, since quoting and most encodings leave those as they are.
_MASKING = r"""
{ ("$@") 2>&1; printf '\n%s\n' "$KRKN_PLUGINS_PROBE $?"; } | {
  values=$(for krkn_name in $0; do eval "printf '%s\n' \"\$$krkn_name\""; done)
  set -f
  newline='
'
  IFS="$newline !\"#\$%&'()*+,/:;<=>?@[\\]^\`{|}"
  for part in $values; do
    case $part in ????*) values=$values$newline$part;; esac
  done
  IFS=$newline
  while IFS= read -r line; do
    case $line in "$KRKN_PLUGINS_PROBE "*) exit "${line#* }";; esac
    for value in $values; do
      masked=
      while case $line in *"$value"*) true;; *) false;; esac; do
        masked=$masked${line%%"$value"*}*** line=${line#*"$value"}
      done
      line=$masked$line
    done
    printf '%s\n' "$line"
  done
  exit 1
}
"""


@contextmanager
def in_a_pod(spec: LoadSpec, context: Context, leftovers: list[str]) -> Iterator[tuple[RunOnce, str]]:
    """Yields what runs it, and the pod's address."""
    pod, commands = OwnPod(context), Commands(context.api, context.recorder.warn)
    given = {name: each for name, each in spec.values.items() if each.is_in_the_cluster}
    values = {name: reveal(each) for name, each in spec.values.items() if name not in given}
    words, place = ["sh", "-c", _MASKING, " ".join(given), *spec.command], Place(context.namespace, pod.name, CONTAINER)

    def run_once(abandon: Cancel) -> Ran:
        try:
            with abandon.calling(commands.close):
                ran = Ran(*commands.run_to_its_end(place, words, spec.timeout))
        except TimedOut as error:
            ran = Ran(None, error.output)
        if ran.exit_status != 0 and not _is_running(pod):
            raise ChaosError(f"the pod {pod.name}, in which the command ran, has gone")
        return ran

    try:
        # Kubernetes would take $$ for $.
        own = {"image": pinned(str(spec.image), context), "command": ["sh", "-c", _WAIT.replace("$", "$$")]}
        pod.create(own, _GRACE_SECONDS, values, given, load_mebibytes=0)
        load_stream_library()
        _await_start(pod, context)
        with closing(commands):
            yield run_once, pod.read()["status"].get("podIP", "")
    finally:
        leftovers += filter(None, [pod.remove(at_once=True)])


def _is_running(pod: OwnPod) -> bool:
    found = pod.read()
    return "running" in state_of(found, CONTAINER) and "deletionTimestamp" not in found["metadata"]


def _await_start(pod: OwnPod, context: Context) -> None:
    deadline, failed = (
        clock.Deadline(context.options.start_timeout),
        f"the pod {pod.name} for the command did not start",
    )
    while True:
        obstacle, will_last = pod.obstacle()
        if obstacle is None:
            break
        if will_last or deadline.passed:
            raise ChaosError(f"{failed}: {obstacle or 'it is still pending'}")
        context.cancel.sleep(POLL_SECONDS)
    if not _is_running(pod):
        said = with_advice(state_of(pod.read(), CONTAINER).get("terminated", {}).get("message", "it exited at once"))
        raise ChaosError(f"{failed}; its image needs `sh` and `sleep`: {said}")
