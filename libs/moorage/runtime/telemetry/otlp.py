"""Spans by the OpenTelemetry SDK. It is slow to import, so this is loaded only when tracing is on."""

import logging
import os
import threading

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, StatusCode, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.re import parse_env_headers

from moorage.model.errors import BadInput
from moorage.runtime.telemetry.attributes import Attributes
from moorage.runtime.telemetry.warnings import Throttle

logger = logging.getLogger(__name__)

# One step of the watcher can start more traces than the SDK's own 2048.
_QUEUE_SIZE = 16384
# A dead collector may hold up an exit for this long.
_FLUSH_SECONDS = 2.0
_QUIET_SECONDS = 300
_W3C = TraceContextTextMapPropagator()


class OpenSpan:
    def __init__(self, span: Span) -> None:
        self._span = span
        context = span.get_span_context()
        self.traceparent = f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"

    def end(self, attributes: Attributes, error: str) -> None:
        self._span.set_attributes({f"moorage.{name}": value for name, value in attributes.items()})
        if error:
            self._span.set_status(StatusCode.ERROR, error)
        self._span.end()


class Tracer:
    def __init__(self, service_name: str) -> None:
        _check_headers()
        # The user's OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES win.
        resource = Resource.create({"service.name": service_name}).merge(OTELResourceDetector().detect())
        size = None if os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") else _QUEUE_SIZE
        try:
            self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
            self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=size))
        except ValueError as error:
            raise BadInput(f"the OTEL_* settings: {error}") from None
        self._tracer = self._provider.get_tracer("moorage")
        self._complaints = _Complaints()
        logging.getLogger("opentelemetry").addHandler(self._complaints)
        logging.getLogger("opentelemetry").propagate = False

    def start(self, name: str, parent: str | None, started_ns: int) -> OpenSpan | None:
        """A parent of None begins a trace. Returns None if it is not sampled, or the parent is unreadable."""
        context = None
        if parent is not None:
            context = _W3C.extract({"traceparent": parent})
            if not get_current_span(context).get_span_context().is_valid:
                return None
        span = self._tracer.start_span(name, context, start_time=started_ns)
        return OpenSpan(span) if span.is_recording() else None

    def close(self) -> None:
        flushing = threading.Thread(target=self._provider.shutdown, daemon=True)
        flushing.start()
        flushing.join(_FLUSH_SECONDS)
        logging.getLogger("opentelemetry").removeHandler(self._complaints)


class _Complaints(logging.Handler):
    """The SDK logs every retry and every batch that it loses."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._throttle = Throttle(_QUIET_SECONDS)

    def emit(self, record: logging.LogRecord) -> None:
        if self._throttle.allows():
            logger.warning("spans may be lost: %s", record.getMessage())


def _check_headers() -> None:
    # It would log a malformed header, which is usually a secret.
    logging.getLogger("opentelemetry.util.re").disabled = True
    for variable in ("OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"):
        for index, header in enumerate(os.environ.get(variable, "").split(","), 1):
            if header.strip() and not parse_env_headers(header, liberal=True):
                raise BadInput(f"{variable}: header {index} is not NAME=VALUE")
