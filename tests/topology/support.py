"""Builders for clusters with blocks, racks and hosts, and for work that asks for them."""

import json

import msgspec

from moorage.binder.core import Binder
from moorage.config.settings import Settings
from moorage.events.admissions import Admission, Grant, Stamp, Template
from moorage.events.work import Nomination
from moorage.flavor_assigner.core import FlavorAssigner
from moorage.model.names import ADMISSION
from moorage.scorer.core import Scorer
from moorage.watcher.core import whole_cluster
from tests.simulator.support import GPU, flavor, job, manifest, node, owned_by, pod, priority_class, queues
from tests.watcher.conftest import Watched

BLOCK, RACK, HOST = LEVELS = "block", "rack", "kubernetes.io/hostname"
OURS = {"schedulerName": "moorage"}


def topology(name="net", levels=LEVELS):
    return manifest("moorage.dev/v1", "Topology", name, spec={"levels": [{"nodeLabel": each} for each in levels]})


def host(name, gpus=8, cpu=96, labels=None, **options):
    """The name says where it is: a1x is in rack 1 of block a."""
    return node(name, cpu, "1Ti", gpus=gpus, labels={BLOCK: name[0], RACK: name[1]} | (labels or {}), **options)


def hosts(names, gpus=8, **options):
    return [host(name, gpus, **options) for name in names.split()]


def racked_queues(gpus=10**6, **spec):
    """The Topology net, the flavor racks, the queues q, in which work may preempt, and the priorities p0 to p9."""
    quotas = {"racks": {"cpu": 10**7, GPU: gpus}}
    own = queues("q", quotas, preemption={"withinClusterQueue": "LowerPriority"}, **spec)
    return [topology(), flavor("racks", topologyName="net"), *own, *(priority_class(f"p{i}", i) for i in range(10))]


def asking(required="", preferred="", slices=(), group="", prefix="moorage.dev"):
    """The annotations of a pod template. `slices` are pairs of a level and a size."""
    values = {"required-topology": required, "preferred-topology": preferred, "group-name": group}
    if len(slices) == 1:
        values |= {"slice-required-topology": slices[0][0], "slice-size": str(slices[0][1])}
    elif slices:
        layers = [{"topology": level, "size": size} for level, size in slices]
        values["slice-required-topology-constraints"] = json.dumps(layers)
    given = {name: value for name, value in values.items() if value} or {"unconstrained-topology": "true"}
    return {f"{prefix}/podset-{name}": value for name, value in given.items()}


def gang(name, pods, annotations, gpus=8, queue="q", *, indexed=True, **options):
    """A Job whose pods have the label app=NAME."""
    spec = ({"completionMode": "Indexed"} if indexed else {}) | options.pop("spec", {})
    made = job(name, queue, pods, gpus=gpus, spec=spec, **options)
    made["spec"]["template"]["metadata"] = {"labels": {"app": name}, "annotations": annotations}
    return made


class Bench(Watched):
    """A State, and the three deciding services called one after the other on it. Nothing is committed."""

    def __init__(self, *objects):
        self.settings = Settings()
        super().__init__(self.settings)
        self.step(*whole_cluster([]))
        self.see(manifest("v1", "Namespace", "default"), *objects)
        self._started = 0.0

    def run(self, name, priority, nodes, gpus, cpu=1, queue="q"):
        """Adds a Job that runs a pod on each of these nodes. Call `adopt` afterwards."""
        running = job(name, queue, len(nodes), cpu, gpus=gpus, priority_class=f"p{priority}", template=OURS)
        charge = {"cpu": cpu * 1000, GPU: gpus}
        grant, self._started = Grant("main", len(nodes), dict.fromkeys(charge, "racks"), charge), self._started + 1
        stamp = Stamp(f"uid-{name}", 0, queue, self._started, (grant,), Template(len(nodes)))
        running["metadata"] |= {"uid": stamp.uid, "annotations": {ADMISSION: msgspec.json.encode(stamp).decode()}}
        meta = owned_by("Job", name)
        pods = (pod(f"{name}-{i}", cpu, gpus=gpus, on=on, spec=OURS, meta=meta) for i, on in enumerate(nodes))
        self.see(running, *map(with_gpu_requests, pods))

    def adopt(self):
        for record in Binder(self.state, self.settings, 0).step(0.0, []).records:
            self.state.apply(self.state.offset + 1, record)

    def cores(self):
        cores = [core(self.state, self.settings, 0) for core in (FlavorAssigner, Scorer, Binder)]
        for core in cores:
            core.step(0.0, [])
        return cores

    def work(self, id, cores):
        """What the last of these cores sends on, once the workload is nominated."""
        inbox = [Nomination(workload=id, attempt=0, offset=self.state.offset)]
        for core in cores:
            inbox = core.step(0.0, inbox).work
        return inbox

    def decide(self, id):
        """The workload's admission, or else its refusal."""
        *others, binder = self.cores()
        step = binder.step(0.0, self.work(id, others))
        facts = [record.fact for record in step.records]
        admitted = [fact for fact in facts if isinstance(fact, Admission) and fact.id == id]
        [answer] = admitted or [record.fact for record in step.records if record.tag == "refusal"]
        return answer


def with_gpu_requests(made):
    """As the API server would default them."""
    resources = made["spec"]["containers"][0]["resources"]
    resources["requests"] |= resources["limits"]
    return made


def ranked(result, name):
    """The nodes of a simulated workload's running pods, by the index in their names."""
    pods = (each for each in result["pods"] if each["name"].startswith(f"{name}-") and each["state"] == "Running")
    return [node for _, node in sorted((int(each["name"].split("-")[1]), each["node"]) for each in pods)]
