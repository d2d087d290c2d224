"""The standard OTEL_* settings, and a collector that is no help."""

import logging
import time
from logging.handlers import BufferingHandler

import pytest

from moorage.model.errors import BadInput
from moorage.runtime.telemetry import tracing
from tests.rig.process import wait_for


def emit(count=1):
    for _ in range(count):
        tracing.tracer.get().start("watch", None, time.time_ns()).end({}, "")


def test_without_an_endpoint_tracing_is_off():
    with tracing.exporting("moorage"):
        assert tracing.tracer.get() is None


@pytest.mark.parametrize(("name", "value"), [("OTEL_SDK_DISABLED", "TRUE"), ("OTEL_TRACES_EXPORTER", "none")])
def test_it_can_be_turned_off(collector, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with tracing.exporting("moorage"):
        assert tracing.tracer.get() is None


@pytest.mark.parametrize(
    ("name", "value", "resource"),
    [
        ("OTEL_SERVICE_NAME", "", {"service.name": "moorage-binder"}),
        ("OTEL_SERVICE_NAME", "mine", {"service.name": "mine"}),
        ("OTEL_RESOURCE_ATTRIBUTES", "service.name=mine,zone=a%20b", {"service.name": "mine", "zone": "a b"}),
    ],
)
def test_the_users_resource_and_headers_are_sent(collector, monkeypatch, name, value, resource):
    monkeypatch.setenv(name, value)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc")
    with tracing.exporting("moorage-binder"):
        emit()

    assert resource.items() <= collector.spans[0].resource.items()
    assert collector.headers[0]["authorization"] == "Bearer abc"


@pytest.mark.parametrize(
    ("name", "value", "saying"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "does not support 'grpc', only http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", "'http/json'"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "'zipkin'"),
        ("OTEL_TRACES_SAMPLER", "xray", "'xray'"),
        ("OTEL_TRACES_SAMPLER_ARG", "10%", "'10%' is not a number from 0 to 1"),
        ("OTEL_TRACES_SAMPLER_ARG", "10", "'10' is not a number from 0 to 1"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "127.0.0.1:4318", "must start with http://"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,Bearer secret", "header 2 is not NAME=VALUE"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(collector, monkeypatch, caplog, name, value, saying):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv(name, value)
    with pytest.raises(BadInput, match=f"^{name}.*{saying}") as refusal, tracing.exporting("moorage"):
        pass
    assert "secret" not in f"{refusal.value}{caplog.text}"


def test_a_setting_that_the_sdk_rejects_is_bad_input(collector, monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "x")
    with pytest.raises(BadInput, match="OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"), tracing.exporting("moorage"):
        pass


def test_a_collector_that_refuses_every_batch_costs_one_warning(collector, monkeypatch):
    # pytest's own handler also hears loggers that do not propagate.
    monkeypatch.setattr(logging.root, "handlers", [heard := BufferingHandler(100)])
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
    collector.status = 400
    with tracing.exporting("moorage"):
        emit(10)
        wait_for(lambda: len(collector.spans) == 10)

    assert [(record.levelname, record.msg[:17]) for record in heard.buffer] == [("WARNING", "spans may be lost")]


def test_a_collector_that_never_answers_holds_up_neither_work_nor_exit(collector, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", "1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
    collector.awake.clear()
    with tracing.exporting("moorage"):
        emit()
        wait_for(lambda: collector.headers)
        emit()

    assert (len(collector.headers), collector.spans) == (1, [])
    collector.awake.set()
    wait_for(lambda: len(collector.spans) == 2)
