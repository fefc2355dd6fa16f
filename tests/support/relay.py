import select
import socket
from contextlib import suppress

from tests.support.servers import TcpServer


class Relay(TcpServer):
    """Passes connections on to a port on loopback, and can cut those that are open."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._port, self._clients = port, []

    def finish_request(self, client, _):
        self._clients.append(client)
        with socket.create_connection(("127.0.0.1", self._port)) as server, suppress(OSError):
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                (server if source is client else client).sendall(data)

    def drop(self):
        for client in list(self._clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)
