import os

import pytest

from tests.telemetry.support import Collector


@pytest.fixture(autouse=True)
def _no_otel_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector(monkeypatch):
    """The endpoint for this process, and for those that it starts."""
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector
