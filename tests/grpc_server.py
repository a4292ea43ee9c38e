"""A gRPC server with health and reflection, whose messages are built with no compiler. It also runs as a program."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format, timestamp_pb2
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

_FILE = """
name: "shop.proto" package: "shop" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
message_type {
  name: "Item"
  field { name: "name" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL }
  field { name: "at" number: 2 type_name: ".google.protobuf.Timestamp" label: LABEL_OPTIONAL }
}
service {
  name: "Cart"
  method {
    name: "Get" input_type: ".shop.Item" output_type: ".shop.Item" options { idempotency_level: NO_SIDE_EFFECTS }
  }
  method { name: "Add" input_type: ".shop.Item" output_type: ".shop.Item" }
  method { name: "Watch" input_type: ".shop.Item" output_type: ".shop.Item" server_streaming: true }
}
"""


class Cart:
    def __init__(self, address="127.0.0.1:0", reflects=True, credentials=None, on_call=lambda method: None):
        pool = descriptor_pool.DescriptorPool()
        pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
        pool.AddSerializedFile(text_format.Parse(_FILE, descriptor_pb2.FileDescriptorProto()).SerializeToString())
        item = message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Item"))
        self.calls, self.fails_with, self.health = [], None, health.HealthServicer()

        def handler(method):
            def answer(request, context):
                self.calls.append((method, request.name, dict(context.invocation_metadata()), context.peer()))
                on_call(method)
                return context.abort(self.fails_with, "canary") if self.fails_with else request

            return grpc.unary_unary_rpc_method_handler(answer, item.FromString, item.SerializeToString)

        methods = grpc.method_handlers_generic_handler("shop.Cart", {each: handler(each) for each in ("Get", "Add")})
        self.server = server = grpc.server(ThreadPoolExecutor(8), [methods])
        health_pb2_grpc.add_HealthServicer_to_server(self.health, server)
        if reflects:
            reflection.enable_server_reflection(["shop.Cart"], server, pool)
        self.port = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        server.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.stop(0).wait()


if __name__ == "__main__":
    told_to_stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: told_to_stop.set())
    with Cart("0.0.0.0:8080", on_call=lambda method: print(method, flush=True)):
        told_to_stop.wait()
