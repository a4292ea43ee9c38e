"""The script that runs a command in a container, and kills all that it started once standard input has a line or ends.

Kubernetes leaves a command running when its client goes, but it does close its input. The script uses only what a POSIX
shell has built in, since an image may have nothing else.
"""

# $0 is a mark that is unique to this command. The runtime makes the script the leader of a session, and a process
# that has left that session still has the mark in its environment. Children are killed first, for their parents to
# collect, since the container's first process may never collect an orphan. When a process ends as it is read,
# bash leaves `text` as it was, so the loop clears it.
_SCRIPT = r"""
has_mark() {
  while text=; IFS= read -r text || [ -n "$text" ]; do
    case $text in *"$0"*) return 0;; esac
  done <"$1"
  return 1
}
kill_all() {
  found= parents=
  for process in /proc/[0-9]*; do
    read -r stat <"$process/stat" || continue
    set -- ${stat##*) }
    [ "$1" != Z ] || { parents="$parents $2 "; continue; }
    [ "$4" = $$ ] || has_mark "$process/environ" || continue
    has_mark "$process/cmdline" || found="$found ${process##*/}" parents="$parents $2 "
  done
  [ $rounds -lt 30 ] || parents=
  for process in $found; do
    case $parents in *" $process "*) ;; *) kill -9 "$process";; esac
  done
}
exec 3<&0 </dev/null 5>&1
(
  read -r _ <&3
  over= rounds=0
  trap over=1 TERM
  while kill_all; [ -n "$found" ] || [ -z "$over" ]; do
    [ $((rounds += 1)) -lt 50 ] || break
  done
) >/dev/null 2>&1 5>&- &
watcher=$!
echo "$0"
status=$({
  { (export KRKN_PLUGINS_PROBE="$0"; exec "$@") 2>&1 >&5 3<&- 4>&- 5>&-; echo $? >&4; } 2>/dev/null |
    while IFS= read -r text || [ -n "$text" ]; do printf '%s\n' "$text" >&2; done
} 4>&1)
{ kill "$watcher"; wait "$watcher"; } 2>/dev/null
exit "${status:-1}"
"""


def guarded(command: list[str], mark: str) -> list[str]:
    """It prints the mark first, which shows that there is a shell. That shell does not read the command's words."""
    return ["sh", "-c", _SCRIPT, mark, *command]
