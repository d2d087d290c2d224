"""The process that serves the console for `moorage run`. It takes `Orders` on standard input, and ends with it."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import uvloop

from moorage.bus.kafka.topics import prepare_topics
from moorage.bus.port import UnreadableRecord
from moorage.cli import logs
from moorage.cli.bus import brokers, kafka_bus, kafka_cluster, reading_settings
from moorage.cli.run import GC_THRESHOLDS
from moorage.config.console import ConsoleSettings
from moorage.console.access import Reviews
from moorage.console.errors import first_of
from moorage.console.following import follow_log, show_live
from moorage.console.history.archive import Archive
from moorage.console.relay import LONGEST_LINE, receive_log
from moorage.console.server import Server
from moorage.console.service import HEARTBEAT, Console, Orders, Report
from moorage.console.view import View
from moorage.kube.client import connect
from moorage.model.errors import BadInput, Unavailable
from moorage.runtime.garbage import GarbageCollector
from moorage.runtime.tls import GivenFiles, Tls

logger = logging.getLogger("moorage.console")

# Where the console and the scheduler want the same core, the scheduler gets nine tenths of it.
_NICENESS = 10


async def _serve(report: Callable[[Report], None]) -> None:
    pipe = asyncio.StreamReader(LONGEST_LINE)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(pipe), sys.stdin)
    orders = msgspec.json.decode(await pipe.readline(), type=Orders)
    # `moorage run` has given the configuration's warnings already.
    logging.disable()
    settings = reading_settings(list(map(Path, orders.config)))
    logging.disable(logging.NOTSET)
    logs.configure(orders.log_format, orders.log_level, Console.name)
    own, view, tls = settings.console or ConsoleSettings(), View(), Tls(Console.name)
    async with connect(orders.kubeconfig) as kubernetes, asyncio.TaskGroup() as tasks:
        archive = None
        if brokers(orders.bus):
            cluster, archive = kafka_cluster(orders.bus, settings), Archive()
            await kafka_bus(cluster, kubernetes, [Console.name])
            # Topics that cannot be used are an error at the start, and are waited for later.
            await prepare_topics(cluster)
            tasks.create_task(follow_log(view, cluster, settings))
            tasks.create_task(archive.follow(cluster))
        if own.cert_file:
            tasks.create_task(_renew(GivenFiles(own, tls)))
        tasks.create_task(view.run())
        tasks.create_task(GarbageCollector().run())
        server = Server(view, archive, Reviews(kubernetes.objects), "Live")
        async with server.listening(own.address, own.port, tls.context if own.cert_file else None) as url:
            logger.info("the console is at %s", url)
            tasks.create_task(_beat(view, report))
            async for state in receive_log(pipe, settings.policies):
                show_live(view, state, settings)
            # `moorage run` has gone, and there is nothing to save.
            os._exit(0)


async def _beat(view: View, report: Callable[[Report], None]) -> None:
    while not view.ready:
        report(Report())
        await asyncio.sleep(HEARTBEAT / 10)
    os.nice(_NICENESS)
    while True:
        report(Report(ready=True))
        await asyncio.sleep(HEARTBEAT)


async def _renew(files: GivenFiles) -> None:
    said = ""
    while True:
        await asyncio.sleep(files.period)
        try:
            await files.refresh()
            said = ""
        except Unavailable as error:
            if said != (said := str(error)):
                logger.warning("%s; it keeps the certificate that it has", error)


def main() -> None:
    # A terminal sends SIGINT to both processes. This one waits for `moorage run` to end it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(*GC_THRESHOLDS)
    gc.freeze()
    logs.to_stderr()
    # Reports get standard output to themselves, since a policy may print.
    reports = os.dup(1)
    os.dup2(2, 1)

    def report(message: Report) -> None:
        with suppress(BrokenPipeError):
            os.write(reports, msgspec.json.encode(message) + b"\n")

    try:
        uvloop.run(_serve(report))
    except* (BadInput, Unavailable, UnreadableRecord) as errors:
        report(Report(failure=str(first_of(errors))))


if __name__ == "__main__":
    main()
