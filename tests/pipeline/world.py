"""Each service as a process of its own, on the virtual clock, over a bus and an API server that misbehave by seed."""

import asyncio
import tempfile
from contextlib import aclosing, nullcontext
from pathlib import Path
from random import Random

from moorage.binder.core import Binder
from moorage.bus.memory import MemoryBus
from moorage.config.settings import Settings
from moorage.events.writes import Written
from moorage.flavor_assigner.core import FlavorAssigner
from moorage.manifests import load
from moorage.model.pods import Pod
from moorage.queue_manager.core import QueueManager
from moorage.runtime.runner import Runner
from moorage.scorer.core import Scorer
from moorage.simulator.assembly import Cluster
from moorage.simulator.clock import VirtualLoop
from moorage.simulator.cluster.api import SimulatedKubernetes
from moorage.simulator.cluster.kubelet import Kubelet
from moorage.watcher.core import Watcher
from tests.simulator.support import write

ELECTED = (Watcher, QueueManager, FlavorAssigner, Binder)


def manifests_of(objects):
    with tempfile.TemporaryDirectory() as folder:
        return load([write(Path(folder, "cluster.json"), *objects)]).objects


def cluster_of(objects, loop, settings):
    cluster = Cluster(manifests_of(objects), loop.time, settings)
    Kubelet(cluster.store, cluster.agenda, None)
    return cluster


class Unopposed:
    def lead(self, services):
        return nullcontext()


class ShakyBus:
    """One process's view of the shared bus: it reads late, and loses, repeats and delays work."""

    private = False

    def __init__(self, world):
        self.world = world
        self.connect, self.writer, self.receive = world.bus.connect, world.bus.writer, world.bus.receive

    async def read_state(self):
        async with aclosing(self.world.bus.read_state()) as pages:
            async for page in pages:
                await self.world.lag()
                yield page

    async def send(self, topic, batch):
        world = self.world
        world.sent.append((topic, batch))
        for _ in range(0 if world.unlucky() else 2 if world.unlucky() else 1):
            world.spawn(self.deliver(topic, batch))

    async def deliver(self, topic, batch):
        await self.world.lag()
        await self.world.bus.send(topic, batch)


class ShakyKubernetes:
    def __init__(self, world):
        self.world = world

    async def watch(self, kind):
        async with aclosing(self.world.api.watch(kind)) as batches:
            async for batch in batches:
                await self.world.lag()
                yield batch

    async def write(self, write):
        # It lands even if its sender has crashed meanwhile.
        return await asyncio.shield(self.world.spawn(self.land(write)))

    async def land(self, write):
        world = self.world
        await world.lag()
        if status := world.refuse(write) or (world.unlucky() and 500):
            return Written(write, status, "the test says no")
        world.writes.append(write)
        written = await world.api.write(write)
        return Written(write, 0, "timed out") if world.unlucky() else written


class World:
    def __init__(self, *objects, seed=0, scorers=1, max_lag=0.0, fault_rate=0.0, **settings):
        self.random, self.max_lag, self.fault_rate = Random(seed), max_lag, fault_rate
        self.settings = Settings(claim_every_pod=True, **settings)
        self.services = [*ELECTED, *[Scorer] * scorers]
        self.loop = VirtualLoop()
        self.cluster = cluster_of(objects, self.loop, self.settings)
        self.store = self.cluster.store
        self.api = SimulatedKubernetes(self.store, self.cluster.agenda)
        self.bus = MemoryBus()
        self.sent, self.writes = [], []
        self.refuse = lambda write: 0
        self.processes = {}
        self.tasks = asyncio.TaskGroup()
        self.spawn = self.tasks.create_task

    def run(self, script):
        """Runs `script(world)`, an async function. An error in any service fails it."""

        async def main():
            async with self.tasks:
                self.cluster.submit()
                agenda = self.spawn(self.cluster.agenda.run())
                await script(self)
                for task in (agenda, *(task for task, _ in self.processes.values())):
                    task.cancel()

        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(main())

    def start(self, *services):
        """With none named, all. A running one is killed first."""
        for index, service in enumerate(self.services):
            if service in services or not services:
                self.restart(index)

    def kill(self, *services):
        for index, (task, _) in self.processes.items():
            if self.services[index] in services or not services:
                task.cancel()

    def restart(self, index):
        if index in self.processes:
            self.processes[index][0].cancel()
        self.processes[index] = self.launch(self.services[index])

    def launch(self, service):
        start = self.cluster.agenda.start.timestamp()
        runner = Runner(
            [service],
            settings=self.settings,
            bus=ShakyBus(self),
            kubernetes=ShakyKubernetes(self),
            elector=Unopposed(),
            clock=lambda: start + self.loop.time(),
            seed=self.random.getrandbits(32),
        )
        return self.spawn(runner.run()), runner

    def lose_log(self):
        self.kill()
        self.bus = MemoryBus()
        self.start()

    async def settle(self, within=3600):
        assert await self.loop.rest(self.loop.time() + within), "the system never went quiet"

    async def lag(self):
        if self.max_lag:
            await asyncio.sleep(self.random.uniform(0, self.max_lag))

    def unlucky(self):
        return self.random.random() < self.fault_rate

    @property
    def state(self):
        """As the binder has it."""
        return self.processes[self.services.index(Binder)][1].state

    def charged_cpu(self):
        grants = [grant for admission in self.state.admissions.values() for grant in admission.grants]
        return sum(grant.count * grant.charge["cpu"] for grant in grants) / 1000

    def pod(self, name):
        return self.store.get(Pod, ("default", name))

    def nodes_by_pod(self):
        return {pod.metadata.name: pod.spec.node_name for pod in self.store.all(Pod) if pod.spec.node_name}


def scenario(*objects, **options):
    """Runs the decorated script at once."""
    return lambda script: World(*objects, **options).run(script)
