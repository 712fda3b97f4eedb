"""A mock Confluent Schema Registry on loopback, with the routes that a consumer uses."""

import io
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import fastavro

from streams.admin.embedded_broker import HOST


class SchemaRegistry(HTTPServer):
    def __init__(self, certificate_file=None):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        if certificate_file:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate_file)
            self.socket = context.wrap_socket(self.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")
        self.routes = {"/schemas/types": ["JSON", "PROTOBUF", "AVRO"]}
        self.requested_paths = []
        self.error_statuses = {}  # path prefix -> HTTP status
        self.authorization = None
        self._schemas = []

    def register_schema(self, schema, schema_type="AVRO", references=()):
        """Return the id of `schema`. Its subject is `subject-ID`."""
        self._schemas.append(schema)
        schema_id = len(self._schemas)
        body = {"schema": json.dumps(schema), "references": list(references)}
        if schema_type != "AVRO":
            body["schemaType"] = schema_type
        self.routes[f"/schemas/ids/{schema_id}"] = body
        version = {"id": schema_id, "subject": f"subject-{schema_id}", "version": 1}
        self.routes[f"/subjects/subject-{schema_id}/versions/1"] = body | version
        return schema_id

    def encode_avro(self, schema_id, document):
        named_schemas = {}
        parsed = [
            fastavro.parse_schema(schema, named_schemas) for schema in self._schemas[:schema_id]
        ]
        payload = io.BytesIO()
        fastavro.schemaless_writer(payload, parsed[-1], document)
        return frame_payload(schema_id, payload.getvalue())


def frame_payload(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, path = self.server, urlsplit(self.path).path
        registry.requested_paths.append(path)
        errors = [
            code for prefix, code in registry.error_statuses.items() if path.startswith(prefix)
        ]
        if self.headers["Authorization"] != registry.authorization:
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        elif errors:
            status, body = errors[0], {"error_code": errors[0], "message": "Not now"}
        elif path in registry.routes:
            status, body = 200, registry.routes[path]
        else:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def run_schema_registry(certificate_file=None):
    with SchemaRegistry(certificate_file) as registry:
        threading.Thread(target=registry.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()
