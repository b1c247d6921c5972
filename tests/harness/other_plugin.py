"""A stand-in for another system's device plugin, as the real kubelet meets it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from .cluster import PLUGINS


def field(number, value):
    """One length-delimited field of a protobuf message."""
    data = value.encode() if isinstance(value, str) else value
    size, prefix = len(data), bytes([number << 3 | 2])
    while size > 127:
        prefix += bytes([size & 127 | 128])
        size >>= 7
    return prefix + bytes([size]) + data


class OtherPlugin:
    """Lists `ids`, and answers each Allocate with what `variables()` returns."""

    def __init__(self, resource, socket, ids, variables):
        self.stopping = threading.Event()

        def list_and_watch(_request, _context):
            yield b"".join(field(1, field(1, each) + field(2, "Healthy")) for each in ids)
            self.stopping.wait()

        def allocate(_request, _context):
            return field(1, b"".join(field(1, field(1, k) + field(2, v)) for k, v in variables().items()))

        methods = {
            "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
            "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
            "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
        }
        handlers = [grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)]
        self.server = grpc.server(ThreadPoolExecutor(4), handlers)
        self.server.add_insecure_port(f"unix:{PLUGINS / socket}")
        self.server.start()
        options = [("grpc.default_authority", "localhost")]
        with grpc.insecure_channel(f"unix:{PLUGINS}/kubelet.sock", options) as kubelet:
            registration = field(1, "v1beta1") + field(2, socket) + field(3, resource)
            kubelet.unary_unary("/v1beta1.Registration/Register")(
                registration, timeout=90, wait_for_ready=True
            )

    def stop(self):
        self.stopping.set()
        self.server.stop(0).wait()
