"""A pod to measure faults on from outside: it echoes datagrams, pours out bytes, and answers DNS queries."""

import select
import socket
import statistics
import subprocess
import time
from contextlib import suppress

from tests.command import eventually
from tests.lab.space import is_ready

_STARVED_SECONDS = 10
_PROGRAM = r"""
import socket, threading
def datagrams(port, answer):
    with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as door:
        door.bind(("", port))
        while True:
            data, peer = door.recvfrom(2000)
            try: door.sendto(answer(data), peer)
            except OSError: pass
def resolved(query):
    if any(each in query for each in (b"example\4shop", b"example\4corp", b"test\4shop", b"test\4corp", b"db\4corp")):
        return query[:2] + bytes.fromhex("8183 0001 0000 0000 0000") + query[12:]
    record = query[12:-4] + bytes.fromhex("0001 0001 00000000 0004 0a000001")
    return query[:2] + bytes.fromhex("8180 0001 0001 0000 0000") + query[12:] + record
def pour(client):
    try:
        while True: client.sendall(bytes(8192))
    except OSError: client.close()
for port, answer in ((7000, bytes), (7001, bytes), (53, resolved)):
    threading.Thread(target=datagrams, args=(port, answer)).start()
door = socket.create_server(("", 7000), family=socket.AF_INET6, dualstack_ipv6=True)
while True: threading.Thread(target=pour, args=(door.accept()[0],)).start()
"""


class Echo:
    def __init__(self, space, repository, name="echo", **spec):
        self.space, self.name = space, name
        container = {"name": "echo", "image": f"{repository}:network-delay", "command": ["python3", "-c", _PROGRAM]}
        settings = {"containers": [container], "terminationGracePeriodSeconds": 0} | spec
        space.apply("v1", "Pod", name, {"app": name}, spec=space.as_admitted(settings))
        eventually(lambda: is_ready(self.pod), 240)
        self.address = self.pod["status"]["podIP"]
        eventually(lambda: not self.is_silent())

    @property
    def pod(self):
        return self.space.get("pod", self.name)

    def round_trips(self, count, port=7000, patience=0.5):
        """In seconds, of those that came back."""
        times = []
        for _ in range(count):
            # On a socket of its own, a late answer is not taken for the next one.
            with socket.socket(type=socket.SOCK_DGRAM) as door, suppress(TimeoutError):
                door.settimeout(patience)
                sent = time.monotonic()
                door.sendto(b"?", (self.address, port))
                door.recv(1)
                times.append(time.monotonic() - sent)
        return times

    def is_silent(self, port=7000):
        return not self.round_trips(2, port)

    def answers(self, port=7000):
        """To what is sent now. The wait is long, since a pod can be short of CPU, and what was dropped never comes."""
        with socket.socket(type=socket.SOCK_DGRAM) as door:
            for patience in (0.5, _STARVED_SECONDS):
                door.sendto(b"?", (self.address, port))
                if select.select([door], [], [], patience)[0]:
                    return True
        return False

    def delay(self):
        return statistics.median(self.round_trips(15, patience=2))

    def loss(self, count=2000):
        """The percentage of datagrams that get no answer."""
        answered = 0
        with socket.socket(type=socket.SOCK_DGRAM) as door:
            door.settimeout(_STARVED_SECONDS)
            for batch in range(count // 50):
                for _ in range(50):
                    door.sendto(b"%d" % batch, (self.address, 7000))
                # To send on before the pod has got this far would overflow its socket.
                while door.recv(8) != b"%d" % batch:
                    answered += 1
                answered += 1
            while select.select([door], [], [], 2)[0]:
                door.recv(8)
                answered += 1
        return 100 - 100 * answered / count

    def bits_a_second(self, seconds=4, warm_up=1):
        with socket.create_connection((self.address, 7000)) as stream:

            def read_for(seconds):
                start, total = time.monotonic(), 0
                while time.monotonic() - start < seconds:
                    total += len(stream.recv(2**20))
                return total * 8 / (time.monotonic() - start)

            read_for(warm_up)
            return read_for(seconds)

    def peak_bits_a_second(self):
        """A lack of CPU can only lower a rate."""
        return max(self.bits_a_second(0.3, warm_up=0.01) for _ in range(5))

    def run(self, *command):
        return self.space.kubectl("exec", self.name, "-c", "echo", "--", *command)

    def can(self, program):
        """Whether this Python succeeds in the pod."""
        command = ["kubectl", "-n", self.space.name, "exec", self.name, "-c", "echo", "--", "python3", "-c"]
        return subprocess.run([*command, f"import socket; {program}"], capture_output=True, check=False).returncode == 0

    def reaches(self, address):
        return self.can(f"socket.create_connection(('{address}', 7000), 2)")

    def resolves(self, name):
        return self.can(f"socket.gethostbyname('{name}')")
