"""The HTTP endpoints for probes and for Prometheus."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from moorage.model.errors import Unavailable

logger = logging.getLogger(__name__)


@asynccontextmanager
async def serving(host: str, port: int, status: Callable[[], dict[str, str]]) -> AsyncIterator[None]:
    """Both probes fail while stuck or locked out, and /readyz also until the log is read. A standby is ready."""

    def answer(*failing: str) -> web.Response:
        services = status()
        return web.json_response(services, status=200 if set(failing).isdisjoint(services.values()) else 503)

    async def healthz(request: web.Request) -> web.Response:
        return answer("stuck", "locked out")

    async def readyz(request: web.Request) -> web.Response:
        return answer("stuck", "locked out", "starting")

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", make_aiohttp_handler())]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise Unavailable(f"cannot listen on {host}:{port}: {error.strerror or error}") from None
        logger.info("health and metrics are at %s:%d", *runner.addresses[0][:2])
        yield
    finally:
        await runner.cleanup()
