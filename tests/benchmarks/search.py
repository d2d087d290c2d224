"""How long the flavor assigner, a scorer and the binder take over one large gang, on a cluster full of 1-GPU Jobs."""

import gc
from functools import partial
from random import Random
from time import process_time

import msgspec

from moorage.binder.core import Binder
from moorage.cli.run import GC_THRESHOLDS
from moorage.config.settings import Settings
from moorage.events.admissions import Admission, Grant, Stamp, Template
from moorage.events.work import Nomination
from moorage.flavor_assigner.core import FlavorAssigner
from moorage.model.names import ADMISSION
from moorage.scorer.core import Scorer
from moorage.watcher.core import whole_cluster
from tests.benchmarks.options import table
from tests.simulator.support import GPU, flavor, job, manifest, node, owned_by, pod, priority_class, queues
from tests.watcher.conftest import Watched

NODES, GANG, GPUS, RACKS = 5000, 512, 8, 8
_OWN = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"batch.kubernetes.io/job-name": "gang"}}}
_SAME_RACK = {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_OWN]}}}
# For each case: its title, the GPUs of quota for each GPU of the nodes, the gang's priority, and more of its pod spec.
CASES = {
    "free": ("Room is free", 1, 9, {}),
    "nodes": ("Nodes are short", 2, 9, {}),
    "quota": ("Nodes and quota are short", 1, 9, {}),
    "rack": ("Nodes and quota are short, and it needs one rack", 1, 9, _SAME_RACK),
    "refused": ("Too few Jobs have a lower priority, so it is refused", 2, 1, {}),
}
_OURS = {"schedulerName": "moorage"}
_JOB_LABELS = "job-name", "controller-uid"
_SMALL = {"cpu": 4000, "memory": 16 * 2**30, GPU: 1}
_GRANT = Grant("main", 1, dict.fromkeys(_SMALL, "gpus"), _SMALL)
_STAGES = "flavor assigner", "scorer", "binder"


class Cluster(Watched):
    """The Jobs have three priorities, and came in an order that has nothing to do with their nodes."""

    def __init__(self, nodes, busy):
        self.settings, self.nodes = Settings(), nodes
        super().__init__(self.settings)
        self.step(*whole_cluster([]))
        self.see(
            manifest("v1", "Namespace", "default"), flavor("gpus"), *(priority_class(f"p{i}", i) for i in range(10))
        )
        self.see(*(node(f"n{i}", 96, "1Ti", gpus=GPUS, labels={"rack": f"r{i % RACKS}"}) for i in range(nodes)))
        self.set_quota(1)
        random, places = Random(0), [f"n{i}" for i in range(busy)] * GPUS
        random.shuffle(places)
        for index, place in enumerate(places):
            name, priority = f"small-{index}", f"p{random.randrange(3)}"
            running = job(name, "q", 1, 4, "16Gi", gpus=1, priority_class=priority, template=_OURS)
            stamp = Stamp(f"uid-{name}", 0, "q", float(index), (_GRANT,), Template(1))
            running["metadata"] |= {"uid": stamp.uid, "annotations": {ADMISSION: msgspec.json.encode(stamp).decode()}}
            labels = {f"{prefix}{key}": name for prefix in ("", "batch.kubernetes.io/") for key in _JOB_LABELS}
            made = pod(f"{name}-0", 4, "16Gi", gpus=1, on=place, labels=labels, spec=_OURS, meta=owned_by("Job", name))
            made["spec"]["containers"][0]["resources"]["requests"][GPU] = 1
            self.see(running, made)
        for record in Binder(self.state, self.settings, 0).step(0.0, []).records:
            self.state.apply(self.state.offset + 1, record)
        assert len(self.state.admissions) == len(places)

    def set_quota(self, times):
        quotas = {"gpus": {"cpu": 96 * self.nodes, "memory": f"{self.nodes}Ti", GPU: times * GPUS * self.nodes}}
        self.see(*queues("q", quotas, preemption={"withinClusterQueue": "LowerPriority"}))

    def decide(self, pods, victims, case):
        """Nothing is committed, so the cluster can be used again."""
        _, quota, priority, spec = CASES[case]
        self.set_quota(quota)
        gang = job("gang", "q", pods, 64, "512Gi", gpus=GPUS, priority_class=f"p{priority}", template=_OURS | spec)
        gang["spec"]["suspend"] = True
        self.see(gang)
        cores = [core(self.state, self.settings, 0) for core in (FlavorAssigner, Scorer, Binder)]
        for core in cores:
            core.step(0.0, [])
        gc.collect()
        inbox, seconds = [Nomination(workload="gang", attempt=0, offset=self.state.offset)], {}
        for stage, core in zip(_STAGES, cores, strict=True):
            started = process_time()
            step = core.step(0.0, inbox)
            inbox, seconds[stage] = step.work, process_time() - started
        admissions = {record.id: record.fact for record in step.records if isinstance(record.fact, Admission)}
        if case == "refused":
            assert not admissions
            assert any(record.tag == "refusal" for record in step.records)
        else:
            assert len(set(admissions["gang"].slots[0].nodes)) == pods
            assert len(admissions["gang"].waits_for_workloads) == victims
        self.delete(gang)
        return seconds


def main(options):
    gc.set_threshold(*GC_THRESHOLDS)
    nodes, pods, rows, cluster = options.sized(NODES, 40), options.sized(GANG, 4), [], None
    for case in options.cases_of(CASES):
        # The gang's nodes and as many again are free in the first case. All the others share one full cluster.
        is_free = case == "free"
        cluster = Cluster(nodes, nodes - 2 * pods) if is_free else cluster or Cluster(nodes, nodes)
        victims = 0 if is_free or case == "refused" else pods * GPUS
        seconds = options.repeated(case, partial(cluster.decide, pods, victims, case))
        rows.append([CASES[case][0], f"{victims:,}", *(f"{seconds[stage] * 1000:.0f} ms" for stage in _STAGES)])
        cluster = None if is_free else cluster
    table(
        f"A gang of {pods} whole nodes, on {nodes:,} nodes of {GPUS} GPUs that run 1-GPU Jobs. CPU time of the step "
        f"that handles it, median of {options.rounds}.",
        ["", "Victims", "Flavor assigner", "Scorer", "Binder"],
        rows,
    )
