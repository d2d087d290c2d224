"""A loopback OTLP receiver, and the queries that the monitoring files hold."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

MONITORING = Path(__file__).parents[2] / "k8s" / "monitoring"


class Span(NamedTuple):
    name: str
    trace: str
    id: str
    parent: str
    started: int
    failed: bool
    # Without the prefix "moorage.".
    attributes: dict
    resource: dict


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.headers = [], []
        # What it answers, once this is set.
        self.status, self.awake = 200, threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def named(self, name, **attributes):
        """In the order in which they began."""
        found = [span for span in self.spans if span.name == name and attributes.items() <= span.attributes.items()]
        return sorted(found, key=lambda span: span.started)

    def chain(self, span):
        """From the root of its trace down to it. Every parent must have come."""
        by_id = {(each.trace, each.id): each for each in self.spans}
        return [*self.chain(by_id[span.trace, span.parent]), span] if span.parent else [span]

    def path(self, span):
        return " ".join(each.name for each in self.chain(span))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(self.headers)
        self.server.awake.wait()
        for each in request.resource_spans:
            for span in (span for scope in each.scope_spans for span in scope.spans):
                ids = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()
                described = _plain(span.attributes), _plain(each.resource.attributes)
                self.server.spans.append(
                    Span(span.name, *ids, span.start_time_unix_nano, span.status.code == 2, *described)
                )
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def _plain(attributes):
    return {each.key.removeprefix("moorage."): _value(each.value) for each in attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return [*map(_value, value.array_value.values)] if kind == "array_value" else getattr(value, kind)


def rules():
    return [
        rule for group in yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"] for rule in group["rules"]
    ]


def dashboard():
    return json.loads((MONITORING / "dashboard.json").read_text())


def targets():
    return [target for panel in dashboard()["panels"] for target in panel.get("targets", ())]
