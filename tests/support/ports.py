"""Servers that tests start on the loopback interface."""

import socket
import urllib.request

# Whatever proxy the machine has, these requests stay on it.
http = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
