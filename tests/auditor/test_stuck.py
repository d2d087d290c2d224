"""A stuck auditor shows, and no fault of either service reaches the others in its process."""

import asyncio

import pytest
from prometheus_client import REGISTRY

from moorage.auditor.progress import Progress
from moorage.bus.kafka import Cluster
from moorage.bus.port import UnreadableRecord
from moorage.cli.history_services import Contained, history_services
from moorage.config.settings import Settings
from moorage.model.errors import Unavailable
from moorage.simulator.clock import VirtualLoop


def watched(running, observe, seconds):
    """What `observe` gives each second, on virtual time and without repeats."""

    async def main():
        task, seen = asyncio.create_task(running), []
        for _ in range(seconds):
            await asyncio.sleep(1)
            if [now := observe()] != seen[-1:]:
                seen.append(now)
        assert task.cancel()
        await asyncio.wait([task])
        return seen

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main())


@pytest.mark.parametrize(
    ("case", "stuck"),
    [("behind", [False, True]), ("idle", [False]), ("replaying", [False]), ("outage", [False, True, False])],
)
def test_the_auditor_is_stuck_only_while_it_is_behind_and_still_and_the_broker_answers(case, stuck):
    progress = Progress()
    progress.moved(7)

    async def heads():
        while case != "outage" or asyncio.get_running_loop().time() < 100:
            if case == "replaying":
                progress.moved(7)
            yield 7 if case == "idle" else 8
        raise Unavailable("no broker")

    assert watched(progress.watch(heads), lambda: progress.stuck, 200) == stuck


class FaultyOnce:
    name = "auditor"

    def __init__(self, fault):
        self.fault, self.word = fault, "starting"

    def status(self):
        return {self.name: self.word}

    async def run(self):
        fault, self.fault, self.word = self.fault, None, "deciding"
        await asyncio.sleep(12)
        if isinstance(fault, Exception):
            raise fault
        self.word = fault or self.word
        await asyncio.Event().wait()


@pytest.mark.parametrize("fault", [KeyError("a bug"), UnreadableRecord("a bad position"), "stuck"])
def test_beside_scheduling_a_fault_is_logged_and_counted_and_the_service_starts_again(fault, caplog):
    def failures():
        return REGISTRY.get_sample_value("moorage_history_failures_total", {"service": "auditor"})

    service = Contained(FaultyOnce(fault))
    before = failures()

    assert watched(service.run(), lambda: service.status()["auditor"], 100) == ["deciding", "failed", "deciding"]
    [record] = caplog.records
    assert str(fault) in record.message
    assert bool(record.exc_info) == isinstance(fault, KeyError)
    assert failures() == before + 1


@pytest.mark.parametrize(("others", "contained"), [([], False), (["binder"], True), (["webhook"], True)])
def test_only_in_a_process_of_their_own_do_their_faults_end_it(others, contained):
    settings = Settings()
    cluster = Cluster("127.0.0.1:1", settings.topic_prefix, settings.kafka)

    services = history_services([*others, "auditor", "accountant"], cluster, None, settings)

    assert [isinstance(service, Contained) for service in services] == [contained, contained]
