"""Generates a KubeSchedulerConfiguration."""

from tests.conformance.differential.dice import FPGA, GPU, HUGEPAGES

SCORES = [
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
]
_RESOURCES = ["cpu", "memory", "ephemeral-storage", GPU, FPGA, HUGEPAGES]
_OPTIONAL = ["TaintToleration", "VolumeZone", "NodeVolumeLimits", "ImageLocality", "DefaultPreemption"]


def configuration(dice):
    """One profile with the defaults, and one for each fit strategy with other changes besides."""
    varied = [_profile(dice, name) for name in ("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")]
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "percentageOfNodesToScore": 100,
        "profiles": [{"schedulerName": "plain"}, *varied],
    }


def _profile(dice, strategy):
    scoring = {"type": strategy, **dice.maybe(0.7, resources=_weighted(dice, _RESOURCES, 100))}
    if strategy == "RequestedToCapacityRatio":
        utilizations = sorted(dice.some(range(0, 101, 5), 4, 2))
        shape = [{"utilization": each, "score": dice.randint(0, 10)} for each in utilizations]
        scoring["requestedToCapacityRatio"] = {"shape": shape}
    ignored = dice.maybe(0.4, ignoredResources=[GPU, HUGEPAGES], ignoredResourceGroups=[FPGA.partition("/")[0]])
    arguments = {
        "NodeResourcesFit": {"scoringStrategy": scoring, **ignored},
        **dice.maybe(
            0.4,
            NodeResourcesBalancedAllocation={"resources": _weighted(dice, _RESOURCES, 1)},
            NodeAffinity={"addedAffinity": dice.node_affinity()},
            PodTopologySpread={
                "defaultingType": "List",
                **dice.maybe(0.85, defaultConstraints=dice.spread_constraints()),
            },
        ),
        "InterPodAffinity": {
            "hardPodAffinityWeight": dice.choice([0, 7, 100]),
            "ignorePreferredTermsOfExistingPods": dice.chance(0.4),
        },
    }
    disabled = dice.some(_OPTIONAL, 1) if dice.chance(0.25) else []
    return {
        "schedulerName": strategy.lower(),
        "plugins": {
            "multiPoint": {"disabled": [{"name": name} for name in disabled]},
            "score": {"enabled": _weighted(dice, [name for name in SCORES if name not in disabled], 9)},
        },
        "pluginConfig": [{"name": name, "args": args} for name, args in arguments.items()],
    }


def _weighted(dice, names, heaviest):
    return [{"name": name, "weight": dice.randint(1, heaviest)} for name in dice.some(names, 4, 2)]
