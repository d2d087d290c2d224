"""Scorers drain a full `requests` topic, and a binder a full `proposals` topic, each with no other service running.

The processes read the log first, and are paused while the topic is filled, so that all start on it together.
"""

import asyncio
import gc
import secrets
import signal
import sys
from collections import Counter
from contextlib import ExitStack, aclosing
from time import monotonic

from msgspec.structs import replace

from moorage.events.decisions import Placement
from moorage.events.records import Epoch, put, tag
from moorage.events.work import Batch, Request
from tests.benchmarks.clusters import SIZES, node_manifest, state_of, unique_pod
from tests.benchmarks.conflicts import group_size
from tests.benchmarks.contenders import check_logs
from tests.benchmarks.logs import BINDER, log_of, records_of, synced
from tests.benchmarks.meters import cpu_seconds, wait_quiet
from tests.benchmarks.options import medians, progress, table
from tests.benchmarks.watching import STALL
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import Moorage
from tests.rig.process import wait_for

NODES, PODS = 50_000, 20_000
# Items that are sent together: the queue manager's window.
BATCH = 1024


class Scorers:
    """Gives scorers these requests, on a log of this State."""

    def __init__(self, plane, kafka, state, requests):
        self._plane, self._kafka = plane, kafka
        self._state, self._requests = state, requests
        self._records = records_of(state)

    async def score(self, count):
        """The figures, and the proposals in the order of the requests."""
        prefix, proposals = f"{secrets.token_hex(4)}.", {}
        async with log_of(self._kafka, prefix, self._records) as (bus, _, offset):
            with ExitStack() as stack:
                scorers = [stack.enter_context(self._process("scorer", prefix)) for _ in range(count)]
                await asyncio.to_thread(self._gather, scorers, prefix)
                requests = [replace(each, offset=offset) for each in self._requests]
                figures = await _fill(scorers, bus, "requests", BINDER, requests)
                async with aclosing(bus.receive("proposals")) as received, asyncio.timeout(STALL):
                    while len(proposals) < len(requests):
                        proposals |= {each.workload: each for batch in await anext(received) for each in batch.items}
                measured = figures()
                assert all(scorer.metric("moorage_work_total", topic="proposals") for scorer in scorers)
                check_logs(scorers)
        assert all(proposal.nodes for proposal in proposals.values())
        return measured, [proposals[each.workload] for each in requests]

    def _process(self, service, prefix):
        return Moorage(self._plane.kubeconfig, [service], kafka=self._kafka.address, prefix=prefix)

    def _gather(self, scorers, prefix):
        def joined():
            return asyncio.run(group_size(self._kafka.address, prefix)) == len(scorers)

        self._settle(scorers)
        wait_for(joined, STALL, "every scorer to join", pause=0.2)
        self._settle(scorers)

    def _settle(self, processes):
        for process in processes:
            process.wait_deciding(STALL)
        wait_quiet(*processes, self._kafka.process)


class Bench(Scorers):
    def __init__(self, plane, kafka, nodes, pods):
        state = state_of(map(node_manifest, range(nodes)), (unique_pod(f"pod-{i}", i) for i in range(pods)))
        waiting = sorted(state.pending.values(), key=lambda workload: workload.node_order)
        assert len({workload.class_key for workload in waiting}) == pods
        requests = [Request(workload=w.id, attempt=w.attempt, offset=0, owner=w.owner) for w in waiting]
        super().__init__(plane, kafka, state, requests)

    async def bind(self, proposals):
        prefix = f"{secrets.token_hex(4)}."
        binder = self._process("binder", prefix)
        binder.command = [sys.executable, "-m", "tests.benchmarks.dry_run", *binder.command[1:]]
        async with (
            log_of(self._kafka, prefix, self._records) as (bus, watcher, _),
            aclosing(_records(bus)) as log,
            asyncio.timeout(STALL),
        ):
            with binder:
                token = BINDER
                while token == BINDER:
                    if isinstance(fact := (await anext(log)).fact, Epoch) and fact.id == "binder":
                        token = fact.token
                offset = await watcher.commit([synced(token)])
                await asyncio.to_thread(self._settle, [binder])
                figures = await _fill([binder], bus, "proposals", token, [replace(p, offset=offset) for p in proposals])
                nodes, _ = await asyncio.gather(self._confirm(binder, watcher), _placements_end(log, len(proposals)))
                measured = figures()
                check_logs([binder])
        taken = Counter()
        for uid, node in nodes.items():
            taken[int(node.removeprefix("node-"))] += self._state.pods[uid].shape.requests["cpu"]
        assert all(millicores <= SIZES[node % 3][0] * 1000 for node, millicores in taken.items())
        return measured

    async def _confirm(self, binder, watcher):
        """Puts each binding on the log, as the watcher would, until every pod has its Event. Returns the nodes."""
        pods, nodes, announced, unfinished = self._state.pods, {}, 0, ""
        with binder.log_path.open() as output:
            while min(len(nodes), announced) < len(pods):
                await asyncio.sleep(0.02)
                *lines, unfinished = (unfinished + output.read()).split("\n")
                announced += lines.count("announced")
                if bound := dict(line.split()[1:] for line in lines if line.startswith("bound ")):
                    await watcher.commit(
                        [put(replace(pods[uid], node=node, version="")) for uid, node in bound.items()]
                    )
                    nodes |= bound
        return nodes


async def _fill(processes, bus, topic, epoch, items):
    """Returns a function that gives the figures since the processes were let at the topic."""
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    for start in range(0, len(items), BATCH):
        await bus.send(topic, Batch(epoch=epoch, items=tuple(items[start : start + BATCH])))
    # Sending does not wait for delivery.
    await asyncio.sleep(0.5)
    cpu, began = cpu_seconds(*processes), monotonic()
    for process in processes:
        process.send_signal(signal.SIGCONT)
    return lambda: {"rate": len(items) / (monotonic() - began), "cpu": (cpu_seconds(*processes) - cpu) / len(items)}


async def _records(bus):
    async with aclosing(bus.read_state()) as pages:
        async for page in pages:
            for entry in page.entries:
                yield entry.record


async def _placements_end(log, count):
    """The binder deletes a placement once it has seen its pod bound."""
    while count:
        record = await anext(log)
        count -= record.tag == tag(Placement) and record.fact is None


def main(options):
    nodes, pods = options.sized(NODES, 9), options.sized(PODS, 50)
    runs = {"One scorer": [], "Two scorers": [], "The binder": []}
    # The API server is there only because every service connects to one.
    with ControlPlane() as plane, Kafka() as kafka:
        bench = Bench(plane, kafka, nodes, pods)
        # Or this process would walk that cluster, on the cores that are being measured.
        gc.freeze()
        for _ in range(options.rounds):
            one, proposals = asyncio.run(bench.score(1))
            two, _ = asyncio.run(bench.score(2))
            for name, figures in zip(runs, (one, two, asyncio.run(bench.bind(proposals))), strict=True):
                runs[name].append(figures)
                progress(name, figures)
    gc.unfreeze()
    results = {name: medians(each) for name, each in runs.items()}
    ratios = {name: each["rate"] / results["One scorer"]["rate"] for name, each in results.items()}
    table(
        f"{pods:,} pods, all different, on {nodes:,} nodes, median of {options.rounds}. The binder's writes to "
        f"Kubernetes succeed at once and are not sent. At that ceiling it serves {ratios['The binder']:.1f} scorers.",
        ["", "Pods/s", "CPU a pod", "Against one scorer"],
        (
            [name, f"{each['rate']:,.0f}", f"{each['cpu'] * 1e6:.0f} µs", f"{ratios[name]:.2f}x"]
            for name, each in results.items()
        ),
    )
