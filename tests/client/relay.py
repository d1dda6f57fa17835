"""A TCP relay in front of a test's server, whose connections the test can break."""

import contextlib
import socket
import threading


class Relay:
    def __init__(self, upstream):
        host, port = upstream.split(":")
        self._upstream = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self._doomed = None
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.forwarded = b""  # all that clients have sent
        self.connections = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._sockets:
            with contextlib.suppress(OSError, IndexError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def lose_reply(self, holding):
        """Cut once, in place of delivering the next reply that holds these bytes."""
        self._doomed = holding

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(self._upstream)
                self._sockets += near, far
                self.connections += 1
                for ends in ((near, far, False), (far, near, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, replies):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if not replies:
                    self.forwarded += data
                elif self._doomed and self._doomed in data:
                    self._doomed = None
                    self.cut()
                    return
                sink.sendall(data)
