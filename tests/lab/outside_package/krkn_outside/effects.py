import socket

from krkn_plugins.injector import Effect


class HoldPort(Effect):
    server = None

    def place(self):
        self.server = socket.create_server(("", self.settings["port"]))
        return "a socket"

    def remove(self):
        if self.server:
            self.server.close()
