"""Work that keeps arriving and finishing, on a thread of its own, and a watch on what happens to it meanwhile."""

import itertools
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager
from typing import NamedTuple

import urllib3

from tests.live.objects import manifest
from tests.live.team import POOL, STAMP, Team, annotation, pod_spec, toleration
from tests.rig.api import ApiError
from tests.rig.checks import QUEUE_LABEL, Checks, owner_of

# Seconds between two rounds.
PACE = 0.25


class Stream(NamedTuple):
    """One team's work, in a pool of two nodes of its own. Every pod asks for one core, and a Job has two pods."""

    kind: str
    node_cpu: int
    # None for work in no queue.
    quota: int | None
    # How many there are at rest: one more than can run, so a limit that is forgotten is soon passed.
    population: int


STREAMS = {
    "plain": Stream("Pod", node_cpu=3, quota=None, population=7),
    "serving": Stream("Pod", node_cpu=8, quota=4, population=5),
    "training": Stream("Job", node_cpu=16, quota=6, population=4),
    "packing": Stream("Job", node_cpu=3, quota=100, population=4),
}


class Work(NamedTuple):
    number: int
    item: dict
    pods: list[dict]

    @property
    def uid(self):
        return self.item["metadata"]["uid"]

    @property
    def running(self):
        size = self.item["spec"].get("parallelism", 1)
        return len(self.pods) == size and all("nodeName" in each["spec"] for each in self.pods)

    @property
    def fingerprint(self):
        """What must not change while it runs. Suspending a Job, however briefly, raises its generation."""
        pods = {
            each["metadata"]["uid"]: (each["spec"].get("nodeName"), each["metadata"].get("deletionTimestamp"))
            for each in self.pods
        }
        return annotation(self.item, STAMP), self.item["metadata"].get("generation"), pods


class Traffic:
    def __init__(self, cluster):
        self.problems = []
        # By stream.
        self.finished = Counter()
        self._cluster = cluster
        self._teams = {name: Team(cluster, name) for name in STREAMS}
        self._numbers = itertools.count()
        # By stream, the number of the latest arrival that has run.
        self._newest = defaultdict(lambda: -1)
        # By uid.
        self._running = {}
        self._kept = set()
        self._finishing = set()
        for name, team in self._teams.items():
            stream = STREAMS[name]
            cluster.create(*team.nodes(name, 2, cpu=stream.node_cpu))
            if stream.quota:
                team.add_flavor(name)
                team.add_queues({name: stream.quota})
            for _ in range(stream.population):
                self._submit(name)

    @contextmanager
    def flowing(self):
        """Of what runs now, the latest in each stream stays to the end. Leaving waits for progress, and for rest."""
        self._kept = {
            max((each for each in work if each.running), key=lambda each: each.number).uid
            for work in self._observe().values()
        }
        stopping = threading.Event()
        thread = threading.Thread(target=self._flow, args=[stopping])
        thread.start()
        try:
            self.wait_finishing(*STREAMS)
            yield
            self.wait_starting()
        finally:
            stopping.set()
            thread.join()
        self.wait_at_rest()

    def wait(self, condition, what):
        def met():
            assert self.problems == []
            return condition()

        return self._cluster.wait(met, what, pause=0.1)

    def wait_finishing(self, *streams):
        before = self.finished.copy()
        self.wait(lambda: all(self.finished[name] > before[name] for name in streams), "some work to finish")

    def wait_starting(self):
        """Until, in every stream, work that has yet to arrive has run."""
        now = next(self._numbers)
        self.wait(lambda: all(self._newest[name] > now for name in STREAMS), "new work to start in every stream")

    def wait_at_rest(self):
        """Until everything that fits has started, and no Job has only a part of its pods."""

        def at_rest():
            work = [each for stream in self._observe().values() for each in stream]
            starting = [each for each in work if each.item["spec"].get("suspend") is False and not each.running]
            return not (starting or self._checks.stranded() or self.problems)

        self.wait(at_rest, "everything that fits to start")

    def _flow(self, stopping):
        while not stopping.wait(PACE):
            try:
                self._round()
            except (ApiError, urllib3.exceptions.HTTPError):
                # The API server or the webhook is away. Each round starts from a fresh list, so nothing is lost.
                continue
            except Exception as error:
                self.problems.append(repr(error))
                raise

    def _round(self):
        for name, work in self._observe().items():
            stream = STREAMS[name]
            if len(work) < stream.population + 2:
                self._submit(name)
            done = [each for each in work if each.uid in self._running and each.uid not in self._kept]
            for each in sorted(done, key=lambda each: each.number)[: max(0, len(work) - stream.population)]:
                self._finishing.add(each.uid)
                del self._running[each.uid]
                self.finished[name] += 1

    def _submit(self, name):
        team, stream, title = self._teams[name], STREAMS[name], f"w{next(self._numbers)}"
        if stream.kind == "Job":
            team.submit(title)
        elif stream.quota:
            team.create(manifest("v1", "Pod", title, {QUEUE_LABEL: name}, spec=pod_spec()))
        else:
            spec = pod_spec(schedulerName="moorage", nodeSelector={POOL: name}, tolerations=[toleration(name)])
            team.create(manifest("v1", "Pod", title, spec=spec))

    def _observe(self):
        """Checks the cluster, and does the kubelets' work. Returns, by stream, the work that has not finished."""
        checks = self._checks = Checks(self._cluster.api)
        self.problems += checks.breaches()
        owned = defaultdict(list)
        for pod in checks.pods:
            owned[owner_of(pod) or pod["metadata"]["uid"]].append(pod)
        streams, fingerprints = {name: [] for name in STREAMS}, {}
        for item in [*checks.jobs.values(), *(pod for pod in checks.pods if not owner_of(pod))]:
            metadata = item["metadata"]
            if (name := metadata["namespace"]) not in STREAMS:
                continue
            work = Work(int(metadata["name"][1:]), item, owned[metadata["uid"]])
            if work.uid in self._finishing:
                self._finish(self._teams[name], work)
                continue
            streams[name].append(work)
            fingerprints[work.uid] = work.fingerprint
            if work.running and work.uid not in self._running:
                self._begin(name, work)
        for uid, (name, before) in self._running.items():
            if (now := fingerprints.get(uid)) != before:
                self.problems.append(f"{name} was disturbed: it was {before}, and is {now}")
        return streams

    def _begin(self, stream, work):
        name = f"{work.item['kind']} {stream}/w{work.number}"
        if STREAMS[stream].quota and (not annotation(work.item, STAMP) or work.item["spec"].get("suspend")):
            self.problems.append(f"{name} runs without being admitted")
        for pod in work.pods:
            self._teams[stream].kubelet.set_phase(pod, "Running")
        self._running[work.uid] = name, work.fingerprint
        self._newest[stream] = max(self._newest[stream], work.number)

    def _finish(self, team, work):
        """A pod is deleted. A Job's pods succeed, and it is deleted with them once it is complete."""
        if work.item["kind"] == "Job" and "completionTime" not in work.item["status"]:
            for pod in work.pods:
                if pod["status"]["phase"] != "Succeeded":
                    team.kubelet.set_phase(pod, "Succeeded")
            return
        for each in {item["metadata"]["uid"]: item for item in (*work.pods, work.item)}.values():
            team.api.delete(each["kind"], each["metadata"]["name"], team.name)
