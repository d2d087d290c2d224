"""OpenTelemetry. A span covers one step, and a batch of work carries its context to the next service."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from opentelemetry import propagate, trace

_tracer = trace.get_tracer("moorage")


@contextmanager
def exporting() -> Iterator[None]:
    """Sends spans over OTLP/HTTP if the standard variables name an endpoint."""
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        yield
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME", "moorage")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    try:
        yield
    finally:
        provider.shutdown()


@contextmanager
def span(service: str, started_ns: int, causes: Sequence[dict[str, str]], **counts: int) -> Iterator[dict[str, str]]:
    """Continues the trace of the first of `causes`, links to the others, and gives the context to pass on."""
    parents = [propagate.extract(cause) for cause in causes if cause]
    links = [trace.Link(trace.get_current_span(parent).get_span_context()) for parent in parents[1:]]
    with _tracer.start_as_current_span(
        service,
        context=parents[0] if parents else None,
        links=links,
        start_time=started_ns,
        attributes={f"moorage.{name}": count for name, count in counts.items()},
    ):
        carrier: dict[str, str] = {}
        propagate.inject(carrier)
        yield carrier
