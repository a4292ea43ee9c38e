"""What HAProxy is told, so that it fails or delays some requests and passes on everything else."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from krkn_plugins.injector.effects.http_paths import fitting, starting_with

METHODS = (
    *("GET", "POST", "PUT", "HEAD", "DELETE", "PATCH", "OPTIONS", "TRACE", "CONNECT", "QUERY"),
    *("PROPFIND", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH", "PURGE"),
)
IDLE_SECONDS = 30
"""After the fault, the proxy ends once no call has been under way for this long."""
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

-- Once it is stopping, HAProxy would wait for idle connections without end.
core.register_task(function()
  local idle, seen = 0, 0
  while idle < {idle_seconds} and not (idle > 0 and io.open("{folder}/hurry")) do
    core.sleep(1)
    local begun, busy = 0, 0
    for _, backend in pairs(core.backends) do
      local stats = backend:get_stats()
      begun, busy = begun + stats.stot, busy + stats.scur
    end
    local is_idle = core.get_info().Stopping == 1 and busy == 0 and begun == seen
    idle, seen = is_idle and idle + 1 or 0, begun
  end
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
  tcp-request content switch-mode http proto h2 if {{ req.payload(0,14),hex -m str {h2_preface} }}
  tcp-request content switch-mode http if {{ req.proto_http }}
  # Some clients leave other alphabets unescaped, which that test refuses.
  tcp-request content accept if {{ req.payload(0,0) -m reg '^[ -~\\r]*\\n' }}
  tcp-request content switch-mode http if {{ req.payload(0,0) -m reg '^[A-Z]+ [^ ]+ HTTP/1[.][01]\\r\\n' }}
  http-request set-var(txn.read) bool(1)
  use_backend faulty if {{ var(txn.read) -m bool }} {in_force} {conditions}
  use_backend spared if {{ var(txn.read) -m bool }}
  default_backend unread
backend unread
  mode tcp
  use-server ipv6 if !{{ dst -m ip 0.0.0.0/0 }}
  server ipv4 0.0.0.0
  server ipv6 [::] weight 0
backend spared
{servers}
backend faulty
{actions}
"""
_SERVERS = """
  option accept-invalid-http-response
  use-server ipv4-h2 if { fc_http_major 2 } { dst -m ip 0.0.0.0/0 }
  use-server ipv6-h2 if { fc_http_major 2 }
  use-server ipv6 if !{ dst -m ip 0.0.0.0/0 }
  server ipv4 0.0.0.0
  server ipv6 [::] weight 0
  server ipv4-h2 0.0.0.0 proto h2 weight 0
  server ipv6-h2 [::] proto h2 weight 0
"""


def write_config(settings: dict[str, Any], folder: Path, door: int) -> Path:
    """`door` is the descriptor of the socket that it listens on."""
    milliseconds = float(settings["delay"]) * 1000
    script = _SCRIPT.format(milliseconds=milliseconds, idle_seconds=IDLE_SECONDS, folder=folder)
    starts = [f"{each} "[:4] for each in (*METHODS, "PRI")]
    config = _CONFIG.format(
        folder=folder,
        door=door,
        in_force=_IN_FORCE,
        first_letters=" ".join({_hex(each[0]) for each in starts}),
        method_starts=" ".join(map(_hex, starts)),
        h2_preface=_hex("PRI * HTTP/2.0"),
        conditions=" ".join(_conditions(settings)),
        actions="\n".join(_actions(settings, folder)),
        servers=_SERVERS,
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
    if settings["status"] or settings["grpcStatus"]:
        yield "  option http-server-close"
        yield f"  use-server answer if {_IN_FORCE}"
    yield f"  server answer {folder}/answer weight 0"
    yield _SERVERS


def _hex(text: str) -> str:
    return text.encode().hex().upper()
