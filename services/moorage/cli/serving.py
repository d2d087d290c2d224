"""Assembles the services of `moorage run`, and runs them until a signal."""

import asyncio
import gc
import secrets
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Protocol

import uvloop
from prometheus_client import REGISTRY

from moorage.binder.core import Binder
from moorage.bus.memory import MemoryBus
from moorage.bus.port import UnreadableRecord
from moorage.cli.bus import kafka_bus
from moorage.config.settings import Settings
from moorage.console.service import Console, Orders
from moorage.events.topics import BEATING
from moorage.flavor_assigner.core import FlavorAssigner
from moorage.kube.client import connect
from moorage.model.errors import Unavailable
from moorage.model.notifications import listening
from moorage.queue_manager.core import QueueManager
from moorage.runtime.garbage import GarbageCollector
from moorage.runtime.heartbeats import Heartbeats, HeartbeatThread
from moorage.runtime.leases import LeaseElector
from moorage.runtime.runner import Runner, Service
from moorage.runtime.telemetry import health, tracing
from moorage.runtime.telemetry.warnings import Trouble
from moorage.runtime.watchdog import Watchdog
from moorage.scorer.core import Scorer
from moorage.watcher.core import Watcher
from moorage.webhook.server import Webhook

if TYPE_CHECKING:
    from moorage.bus.kafka import Cluster

_SERVICES: tuple[Service, ...] = (Watcher, QueueManager, FlavorAssigner, Scorer, Binder)
_CONSOLE_WORKER = "moorage.cli.console_worker"


class _Part(Protocol):
    def status(self) -> dict[str, str]: ...

    async def run(self) -> None: ...


def serve(
    names: Sequence[str],
    settings: Settings,
    kubeconfig: str | None,
    cluster: "Cluster | None",
    listen: tuple[str, int],
    console_orders: Orders,
) -> None:
    # All that exists by now lasts as long as the process, so no collection need look at it.
    gc.freeze()
    identity = f"{socket.gethostname()}_{secrets.token_hex(6)}"

    async def main() -> None:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with connect(kubeconfig, qps=settings.qps, burst=settings.burst) as kubernetes:
            services = [service for service in _SERVICES if service.name in names]
            heartbeats = _heartbeats(cluster, identity) if cluster and set(names) & set(BEATING) else None
            runner = Runner(
                services,
                settings=settings,
                bus=await kafka_bus(cluster, kubernetes, names) if cluster else MemoryBus(),
                kubernetes=kubernetes,
                elector=LeaseElector(kubernetes.leases, identity, settings.election, heartbeats),
                clock=time.time,
                seed=secrets.randbits(64),
            )
            parts: list[_Part] = [GarbageCollector()]
            if heartbeats:
                parts.append(HeartbeatThread(heartbeats))
            if services:
                REGISTRY.register(watchdog := Watchdog(runner))
                # The watchdog comes second, so that its "stuck" overrides the runner's status.
                parts += runner, watchdog
            if cluster:
                from moorage.cli.history_services import history_services

                # Nothing fences an auditor, so its standby waits for the Lease to run out.
                elector = LeaseElector(kubernetes.leases, identity, settings.election)
                parts += history_services(names, cluster, elector, settings)
            if Webhook.name in names:
                parts.append(Webhook(settings, kubernetes))
            if Console.name in names:
                own_log = None if cluster else lambda: runner.parts[1]
                parts.append(Console(settings, _CONSOLE_WORKER, console_orders, own_log, alone=len(names) == 1))

            def status() -> dict[str, str]:
                return kubernetes.status() | dict(item for part in parts for item in part.status().items())

            async with health.serving(*listen, status):
                await _together(parts)

    process_name = f"moorage-{names[0]}" if len(names) == 1 else "moorage"
    try:
        with tracing.exporting(process_name), listening(Trouble()), suppress(asyncio.CancelledError):
            uvloop.run(main())
    except UnreadableRecord as error:
        raise Unavailable(str(error)) from None


def _heartbeats(cluster: "Cluster", identity: str) -> Heartbeats:
    from moorage.bus.kafka.liveness import open_channel

    return Heartbeats(partial(open_channel, cluster, identity))


async def _together(parts: Sequence[_Part]) -> None:
    """Runs the parts until one fails, which stops the others."""
    try:
        async with asyncio.TaskGroup() as tasks:
            for part in parts:
                tasks.create_task(part.run())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__
