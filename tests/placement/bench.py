"""A watcher and a placer on one State, with no webhook, and builders of what PlacementProfiles need."""

from collections import Counter

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.events.records import put
from moorage.events.work import Request
from moorage.model.policies import Registry
from moorage.placement.explanation import explain
from moorage.policies.node_metric import NodeMetric
from moorage.scorer.core import Scorer
from moorage.watcher.core import whole_cluster
from tests.simulator.support import manifest, node, pod
from tests.watcher.conftest import Watched

PERF = "example.com/perf"


def profile(name="p", **spec):
    return manifest("moorage.dev/v1", "PlacementProfile", name, spec=spec)


def plugin(point, name, weight=0, **args):
    """The fields of a profile that runs it."""
    enabled = {point: {"enabled": [{"name": name, "weight": weight}]}}
    return {"plugins": enabled, "pluginConfig": [{"name": name, "args": args}]}


def using(names="p"):
    """For `meta`."""
    return {"annotations": {"moorage.dev/profile": names}}


def user(name="x", names="p", **options):
    return pod(name, meta=using(names) | options.pop("meta", {}), **options)


def measured(name, value, **options):
    return node(name, meta={"annotations": {} if value is None else {PERF: str(value)}}, **options)


def counts(pods):
    """By node, of `simulate`'s pods that run or wait. Those that wait are under None."""
    return Counter(each["node"] for each in pods if each["state"] in ("Running", "Pending"))


class Bench(Watched):
    def __init__(self, *documents, policies=(), **settings):
        self.settings = Settings(claim_every_pod=True, policies=Registry([NodeMetric, *policies]), **settings)
        super().__init__(self.settings)
        self.step(*whole_cluster([]))
        self.see(*documents)
        self.placer = placer_for(self.state, self.settings, 0)

    def explain(self, name="x"):
        self.placer.cluster.sync()
        return explain(self.placer, self.state.pods[name].shape)

    def feasible(self, name="x"):
        return {each.name for each in self.explain(name).nodes if each.feasible}

    def scores(self, plugin, name="x"):
        return {each.name: each.scores.get(plugin) for each in self.explain(name).nodes if each.feasible}

    def refuse(self, name="x"):
        """Puts a scorer's refusal of the pod on the log, and returns its message."""
        request = Request(workload=name, attempt=0, offset=self.state.offset, owner="")
        (proposal,) = Scorer(self.state, self.settings, 0).step(0.0, [request]).work
        self.state.apply(self.state.offset + 1, put(proposal.refusal))
        assert self.refused(name)
        return proposal.refusal.message

    def refused(self, name="x"):
        return self.state.pending[name].class_key in self.state.active_refusals
