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
        self._received = []
        self.connections = 0
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def forwarded(self):
        """All that clients have sent."""
        return b"".join(self._received)

    def cut(self):
        # A copy, because gRPC reconnects at once. No close yet, because the pumps still hold them.
        for each in self._sockets.copy():
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def lose_reply(self, holding):
        """Cut once, in place of delivering the next reply that holds these bytes."""
        self._doomed = holding

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()
        for each in [self._listener, *self._sockets]:
            each.close()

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
                    self._received.append(data)
                elif self._doomed and self._doomed in data:
                    self._doomed = None
                    self.cut()
                    return
                sink.sendall(data)
