import contextlib
import itertools
import json
import os
import socket
import urllib.error
import urllib.request


def call(url, method="GET", body=None, headers=None, tls=None):
    """Returns the status and the text of any reply."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    request = urllib.request.Request(url, data, headers or {}, method=method)
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    try:
        with opener.open(request, timeout=90) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as reply:
        return reply.code, reply.read().decode()


# Below the ports that the kernel gives to clients, which could take one before our program listens on it,
# and below those of tools/cluster. Each run of pytest starts at a place of its own.
_PORTS = (10000 + (500 * os.getpid() + count) % 10000 for count in itertools.count())


def free_port():
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as probe:
            return probe.getsockname()[1]
