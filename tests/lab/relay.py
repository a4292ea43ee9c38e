"""A pod that passes connections on, so that a test can be both its caller and its dependency."""

import json

from tests.command import eventually
from tests.lab.space import is_ready, shell

_PROGRAM = """
import json, select, socket, sys, threading
def relay(client, address):
    try:
        with client, socket.create_connection(address, 10) as server:
            for each in (client, server): each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if source is client else client).sendall(data)
    except OSError: pass
def serve(door, address):
    while True: threading.Thread(target=relay, args=(door.accept()[0], address)).start()
threads = []
for port, address in json.loads(sys.argv[1]).items():
    door = socket.create_server(("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024)
    threads.append(threading.Thread(target=serve, args=(door, tuple(address))))
for each in threads: each.start()
print("listening", flush=True)
threads[0].join()
"""


def start_relay(space, repository, routes, name="echo", program=_PROGRAM):
    """Its address. `routes` has a host and a port for each port of its own."""
    command = ["python3", "-c", program, json.dumps(routes)]
    container = {"name": "relay", "image": f"{repository}:network-delay", "command": command}
    spec = {"containers": [container], "terminationGracePeriodSeconds": 0}
    space.apply("v1", "Pod", name, {"app": name}, spec=space.as_admitted(spec))
    eventually(lambda: is_ready(space.get("pod", name)) and space.kubectl("logs", name), 240)
    return space.get("pod", name)["status"]["podIP"]


def _process_of(space, pod):
    container = space.get("pod", pod)["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    return shell("sh", "-c", 'grep -ls "$0" /proc/[0-9]*/cgroup || true', container).split("/")[2]


def in_network_of(space, pod, script):
    """Runs it with the pod's tools and network, and with every capability."""
    pid = _process_of(space, pod)
    return shell("nsenter", "-t", pid, "-n", f"--root=/proc/{pid}/root", "sh", "-ec", script)


def give_ipv6(space, *pods):
    """Their new addresses. The lab's own network has none."""
    addresses = [f"fd00:{space.name[-4:]}::{number}" for number, _ in enumerate(pods, 1)]
    for pod, address in zip(pods, addresses, strict=True):
        in_network_of(space, pod, f"ip address add {address}/64 dev eth0 nodad")
    return addresses


def give_second_network(space, pod, other):
    """Joins the two by a device net1 of each, as Multus would. The other's address there."""
    in_network_of(space, pod, f"ip link add net1 type veth peer name net1 netns {_process_of(space, other)}")
    for number, each in enumerate((pod, other), 1):
        in_network_of(space, each, f"ip address add 198.51.100.{number}/24 dev net1; ip link set net1 up")
    return "198.51.100.2"
