"""The simulated Kubernetes alone, with the test as its scheduler."""

import asyncio
from contextlib import ExitStack

import pytest

from moorage.config import load_settings
from moorage.events.writes import Bind, DeletePod
from moorage.manifests import load
from moorage.model.pods import Pod
from moorage.simulator.assembly import Cluster
from moorage.simulator.clock import VirtualLoop
from moorage.simulator.cluster.api import SimulatedKubernetes
from moorage.simulator.cluster.kubelet import Kubelet
from tests.simulator.support import write

OFFLINE = load_settings([], live=False)


class Bench:
    def __init__(self, runner, manifests, default_runtime, repeat_cron_jobs):
        self.run = runner.run
        self.loop = runner.get_loop()
        cluster = Cluster(manifests, self.loop.time, OFFLINE, repeat_cron_jobs=repeat_cron_jobs)
        self.store, self.start = cluster.store, cluster.agenda.start
        self.api = SimulatedKubernetes(cluster.store, cluster.agenda)
        Kubelet(cluster.store, cluster.agenda, default_runtime)
        cluster.submit()
        self._agenda = self.loop.create_task(cluster.agenda.run())

    def advance(self, until=None):
        """To that time, or else until nothing more can happen. Returns the time."""
        if until is not None:
            self.loop.call_at(until, lambda: None)
        self.loop.run_until_complete(self.loop.rest(until))
        assert not self._agenda.done(), self._agenda.result()
        return self.loop.time()

    def write(self, write):
        written = self.run(self.api.write(write))
        self.advance(self.loop.time())
        return written.status

    def get(self, kind, name):
        return self.store.get(kind, ("default" if kind.namespaced else "", name))

    def pod(self, name):
        return self.get(Pod, name)

    def names(self, kind=Pod):
        return [item.metadata.name for item in self.store.all(kind)]

    def pending(self):
        return [pod.metadata.name for pod in self.store.all(Pod) if not pod.spec.node_name]

    def bind(self, *names, node="n"):
        for pod in map(self.pod, names):
            assert self.write(Bind(pod.ref, pod.metadata.resource_version, node)) == 201

    def delete(self, name):
        assert self.write(DeletePod(self.pod(name).ref)) == 200


@pytest.fixture
def manifests(tmp_path):
    return lambda *objects: load([write(tmp_path / "cluster.json", *objects)]).objects


@pytest.fixture
def cluster(manifests):
    with ExitStack() as stack:

        def start(*objects, default_runtime=None, repeat_cron_jobs=False):
            runner = stack.enter_context(asyncio.Runner(loop_factory=VirtualLoop))
            return Bench(runner, manifests(*objects), default_runtime, repeat_cron_jobs)

        yield start
