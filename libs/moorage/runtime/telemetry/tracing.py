"""Whether to trace, by the standard OTEL_* variables."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from moorage.model.errors import BadInput

if TYPE_CHECKING:
    from moorage.runtime.telemetry.otlp import Tracer

_SAMPLERS = [prefix + name for prefix in ("", "parentbased_") for name in ("always_on", "always_off", "traceidratio")]

# None while tracing is off.
tracer: ContextVar["Tracer | None"] = ContextVar("tracer", default=None)


@contextmanager
def exporting(service_name: str) -> Iterator[None]:
    """Services started inside send their spans over OTLP/HTTP, if an endpoint or that exporter is named."""
    if not _is_wanted():
        yield
        return
    from moorage.runtime.telemetry.otlp import Tracer

    token = tracer.set(own := Tracer(service_name))
    try:
        yield
    finally:
        tracer.reset(token)
        own.close()


def _is_wanted() -> bool:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    exporter = _choice("OTEL_TRACES_EXPORTER", ("otlp", "none"))
    variable = _otlp_variable("ENDPOINT")
    endpoint = os.environ.get(variable)
    if exporter == "none" or not (exporter or endpoint):
        return False
    if endpoint and not endpoint.lower().startswith(("http://", "https://")):
        raise BadInput(f"{variable} must start with http:// or https://")
    _choice(_otlp_variable("PROTOCOL"), ("http/protobuf",))
    # The SDK would trace everything instead, which on a large cluster is no small mistake.
    if _choice("OTEL_TRACES_SAMPLER", _SAMPLERS).endswith("ratio"):
        _check_ratio(os.environ.get("OTEL_TRACES_SAMPLER_ARG") or "1")
    return True


def _otlp_variable(setting: str) -> str:
    own = f"OTEL_EXPORTER_OTLP_TRACES_{setting}"
    return own if os.environ.get(own) else f"OTEL_EXPORTER_OTLP_{setting}"


def _choice(variable: str, supported: Collection[str]) -> str:
    value = os.environ.get(variable, "").lower()
    if value and value not in supported:
        raise BadInput(f"{variable}: Moorage does not support {value!r}, only {', '.join(supported)}")
    return value


def _check_ratio(text: str) -> None:
    try:
        if not 0 <= float(text) <= 1:
            raise ValueError(text)
    except ValueError:
        raise BadInput(f"OTEL_TRACES_SAMPLER_ARG: {text!r} is not a number from 0 to 1") from None
