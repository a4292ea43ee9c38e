"""What HAProxy is told, so that it fails or delays some requests and passes on everything else."""

import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from krkn_plugins.injector.effects.http_paths import fitting, starting_with

METHODS = (
    *("GET", "POST", "PUT", "HEAD", "DELETE", "PATCH", "OPTIONS", "TRACE", "CONNECT", "QUERY"),
    *("PROPFIND", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE"),
)
DRAIN_SECONDS = 5
"""After the fault, the calls that are under way in the proxy have this long."""
END_FAULT = "disable server faulty/answer"
"""A command for its socket. The state of a server is a switch that every version lets one set."""
_IN_FORCE = "{ srv_is_up(faulty/answer) }"
_SCRIPT = """
-- HAProxy has no action that only waits. This one gives way when the fault ends.
core.register_action("delay", {{"http-req"}}, function(txn)
  local function milliseconds() local now = core.now(); return now.sec * 1000 + now.usec / 1000 end
  local due = milliseconds() + {milliseconds}
  while milliseconds() < due and txn.f:stopping() == 0 do
    core.msleep(math.ceil(math.max(1, math.min(100, due - milliseconds()))))
  end
end)

-- Once it is stopping, HAProxy would wait for its connections without end. This leaves after a second with no call, or
-- at the limit, and says how many calls it cuts and how many connections it closes.
core.register_task(function()
  local stopping, idle, seen, busy = 0, 0, 0, 0
  while idle < 10 and stopping < {drain_seconds} * 10 do
    core.msleep(100)
    local begun = 0
    busy = 0
    for _, backend in pairs(core.backends) do
      local stats = backend:get_stats()
      begun, busy = begun + stats.stot, busy + stats.scur
    end
    stopping = stopping + core.get_info().Stopping
    idle, seen = stopping > 0 and busy == 0 and begun == seen and idle + 1 or 0, begun
  end
  io.open("{folder}/left", "w"):write(busy, " ", core.get_info().CurrConns):close()
  os.exit(0)
end)
"""
_CONFIG = """
global
  maxconn 4000
  no strict-limits
  nbthread 1
  tune.bufsize 65536
  tune.http.maxhdr 1000
  stats socket {folder}/stats level admin
  lua-load {folder}/script.lua
defaults
  mode http
  retries 0
  timeout connect 1m
  timeout client 24h
  timeout server 24h
frontend door
  mode tcp
  bind fd@{door}
  bind {folder}/relayed accept-proxy
  option accept-invalid-http-request
  # Once it is stopping, a connection is closed after its next answer, which says so.
  option idle-close-on-response
  tcp-request inspect-delay 3s
  # What starts as no method does is passed on without a wait for more.
  tcp-request content accept if !{{ req.payload(0,1),hex -m str {first_letters} }}
  tcp-request content accept if !{{ req.payload(0,4),hex -m str {method_starts} }}
  # A test of the payload waits for more until it fits. One of a variable does not.
  tcp-request content set-var(req.start) req.payload(0,0) if {{ req.payload(0,0) -m reg '\\n' }}
  tcp-request content switch-mode http proto h2 if {{ var(req.start) -m reg '^PRI [*] HTTP/2[.]0' }}
  tcp-request content switch-mode http if {{ var(req.start) -m reg '^[A-Z]+ [^ \\n]+ HTTP/1[.][01]\\r?\\n' }}
  http-request set-var(txn.read) bool(1)
  use_backend faulty if {{ var(txn.read) -m bool }} {in_force} {conditions}
  use_backend spared if {{ var(txn.read) -m bool }}
  default_backend unread
backend unread
  mode tcp
  use-server ipv6 if !{{ dst -m ip 0.0.0.0/0 }}
  server ipv4 {ipv4}
  server ipv6 {ipv6} weight 0
backend spared
{servers}
backend faulty
{actions}
{servers}
"""
_SERVERS = """
  option accept-invalid-http-response
  use-server ipv4-h2 if {{ fc_http_major 2 }} {{ dst -m ip 0.0.0.0/0 }}
  use-server ipv6-h2 if {{ fc_http_major 2 }}
  use-server ipv6 if !{{ dst -m ip 0.0.0.0/0 }}
  server ipv4 {ipv4}
  server ipv6 {ipv6} weight 0
  server ipv4-h2 {ipv4} proto h2 weight 0
  server ipv6-h2 {ipv6} proto h2 weight 0
"""


def write_config(settings: dict[str, Any], folder: Path, door: socket.socket) -> Path:
    milliseconds = float(settings["delay"]) * 1000
    script = _SCRIPT.format(milliseconds=milliseconds, drain_seconds=DRAIN_SECONDS, folder=folder)
    # These stand for the address that the client called.
    addresses = {"ipv4": "0.0.0.0", "ipv6": "[::]"}
    if settings.get("direction") == "ingress":
        # The rules of `as_the_client` lead this to the app.
        port = door.getsockname()[1]
        addresses = {name: f"{each}:{port} source {each} usesrc clientip" for name, each in addresses.items()}
    starts = [f"{each} "[:4] for each in (*METHODS, "PRI")]
    config = _CONFIG.format(
        folder=folder,
        door=door.fileno(),
        in_force=_IN_FORCE,
        first_letters=" ".join({_hex(each[0]) for each in starts}),
        method_starts=" ".join(map(_hex, starts)),
        conditions=" ".join(_conditions(settings)),
        actions="\n".join(_actions(settings, folder)),
        servers=_SERVERS.format(**addresses),
        **addresses,
    )
    (folder / "script.lua").write_text(script)
    (folder / "config").write_text(config)
    return folder / "config"


def _conditions(settings: dict[str, Any]) -> Iterator[str]:
    yield "!{ req.fhdr(user-agent) -m beg kube-probe/ }"
    if path := settings["path"]:
        yield f"{{ path -m reg '{starting_with(path)}' }}"
    if pattern := settings.get("pathPattern"):
        yield f"{{ path -m reg '{fitting(pattern)}' }}"
    if method := settings["method"]:
        yield f"{{ method,hex -m str {_hex(method)} }}"
    yield f"{{ rand(100000) lt {round(settings['percent'] * 1000)} }}"


def _actions(settings: dict[str, Any], folder: Path) -> Iterator[str]:
    if settings["delay"]:
        yield "  http-request lua.delay"
    # A call that is still being delayed when the fault ends is passed on.
    if settings["abort"]:
        yield f"  http-request reject if {_IN_FORCE}"
    if settings.get("dropAnswer"):
        # With an empty page, it closes the connection and says nothing.
        yield f"  http-response deny errorfile /dev/null if {_IN_FORCE}"
    if settings["status"] or settings["grpcStatus"]:
        yield "  option http-server-close"
        yield f"  use-server answer if {_IN_FORCE}"
    yield f"  server answer {folder}/answer weight 0"


def _hex(text: str) -> str:
    return text.encode().hex().upper()
