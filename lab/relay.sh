# shellcheck shell=bash
# Runs a command as a child that still gets the caller's stdin and signals.

# Returns the command's status, and only once the command has ended, so it has time to clean up.
# A signal arrives once: a second Ctrl-C would cut that clean-up short.
relay() {
  local child status woken launcher=(env --default-signal=INT --default-signal=QUIT)
  if (: </dev/tty) 2>/dev/null; then
    # The command shares our process group, so the terminal sends it Ctrl-C directly.
    "${launcher[@]}" "$@" <&0 &
    child=$!
    trap 'woken=yes' INT QUIT
  else
    # In a group of its own, it hears only from us, whether our PID or our group was signalled.
    "${launcher[@]}" setsid "$@" <&0 &
    child=$!
    trap 'pass_on INT' INT
    trap 'pass_on QUIT' QUIT
  fi
  trap 'pass_on TERM' TERM
  trap 'pass_on HUP' HUP

  # A trapped signal ends `wait` early, with a status that is not the command's.
  woken=yes
  while [[ $woken ]]; do
    woken='' status=0
    wait "$child" || status=$?
  done
  return "$status"
}

pass_on() {
  woken=yes
  kill -s "$1" -- "-$child" 2>/dev/null || kill -s "$1" "$child" 2>/dev/null || true
}
