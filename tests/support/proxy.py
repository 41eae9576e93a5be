"""A TCP proxy on loopback, for simulating a failover or a network partition."""

import socket
import threading
from contextlib import suppress


class Proxy:
    """Listens on `port`, and forwards each connection to the port `target`."""

    def __init__(self, target):
        self.target = target
        """The port for new connections. Changing it does not affect open ones."""
        self.is_dropping = False
        """While true, nothing is forwarded, not even the closing of a connection."""
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = {self._listener}
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._close_sockets(*self._sockets)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._sockets.add(client)
                if not self.is_dropping:
                    self._connect_to_target(client)

    def _connect_to_target(self, client):
        try:
            server = socket.create_connection(("127.0.0.1", self.target))
        except OSError:
            self._close_sockets(client)
            return
        self._sockets.add(server)
        for sock in (client, server):  # before either thread starts, since it may close both
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for source, sink in ((client, server), (server, client)):
            threading.Thread(target=self._forward_data, args=(source, sink), daemon=True).start()

    def _forward_data(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**18):
                if not self.is_dropping:
                    sink.sendall(data)
        if not self.is_dropping:
            self._close_sockets(source, sink)

    def _close_sockets(self, *sockets):
        for sock in sockets:
            self._sockets.discard(sock)
            with suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
            sock.close()
