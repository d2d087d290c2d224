"""The real kube-scheduler says what a configuration means."""

import json
import subprocess
from random import Random

import msgspec
import pytest
import yaml

from moorage.config.known_plugins import EXTENSION_POINTS
from moorage.config.settings import Election
from moorage.model.affinity import NodeAffinity, TopologySpreadConstraint
from moorage.model.duration import parse_duration
from moorage.model.errors import BadInput
from moorage.placement.profile import DEFAULT_PRE_FILTERS
from tests.config import varied
from tests.config.documents import SCHEDULER, off, scheduler
from tests.config.mistakes import MISTAKES
from tests.rig import install

CONTAINER = {"name": "main", "image": "pause"}


@pytest.fixture
def kube_scheduler(shared_control_plane, tmp_path):
    """Has it build its profiles and exit. Returns its completed configuration and each profile's plugins, or None."""

    def complete(document):
        given, completed = tmp_path / "given.json", tmp_path / "completed.yaml"
        client = document.get("clientConnection", {}) | {"kubeconfig": str(shared_control_plane.kubeconfig)}
        given.write_text(json.dumps(document | {"clientConnection": client}))
        flags = [f"--config={given}", f"--write-config-to={completed}", "--secure-port=0", "--logging-format=json"]
        done = subprocess.run(
            [install.kubernetes_programs() / "kube-scheduler", *flags, "-v=2"], capture_output=True, text=True
        )
        if done.returncode:
            return None
        lines = [json.loads(line) for line in done.stderr.splitlines() if '"Plugins":' in line]
        return yaml.safe_load(completed.read_text()), [line["Plugins"] for line in lines]

    return complete


@pytest.mark.parametrize("document", MISTAKES.values())
def test_kube_scheduler_rejects_the_same_mistakes(kube_scheduler, document):
    assert kube_scheduler(document) is None


@pytest.mark.parametrize(
    "document", [SCHEDULER, *(varied.configuration(Random(seed), profiles=25) for seed in range(12))]
)
def test_kube_scheduler_ends_with_the_same_settings(kube_scheduler, load, document):
    completed, running = kube_scheduler(document)
    settings = load(document)

    client, election = completed["clientConnection"], completed["leaderElection"]
    assert (settings.qps, settings.burst) == ((client["qps"], client["burst"]) if client["qps"] > 0 else (0, 0))
    assert settings.initial_backoff == completed["podInitialBackoffSeconds"]
    assert settings.max_backoff == completed["podMaxBackoffSeconds"]
    durations = (parse_duration(election[name]) for name in ("leaseDuration", "renewDeadline", "retryPeriod"))
    assert settings.election == Election(*durations)

    for ours, theirs, plugins in zip(settings.profiles, completed["profiles"], running, strict=True):
        expected = {
            "name": theirs["schedulerName"],
            "percentage_of_nodes_to_score": (completed | theirs)["percentageOfNodesToScore"],
            **from_plugins(plugins),
        }
        # It lists the args of only the plugins that it runs.
        for config in theirs.get("pluginConfig", ()):
            expected |= from_args(config["name"], config["args"])
        assert {field: getattr(ours, field) for field in expected} == expected


def from_plugins(plugins):
    def at(point):
        return {plugin["Name"]: plugin["Weight"] for plugin in plugins[point]["Enabled"] or ()}

    return {
        "pre_filters": tuple(name for name in at("PreFilter") if name in DEFAULT_PRE_FILTERS),
        "filters": tuple(at("Filter")),
        "scores": tuple((name, weight) for name, weight in at("Score").items() if name != "VolumeBinding"),
        "preemption": "DefaultPreemption" in at("PostFilter"),
    }


def from_args(plugin, args):
    match plugin:
        case "NodeResourcesFit":
            strategy = args["scoringStrategy"]
            used = strategy["type"] == "RequestedToCapacityRatio"
            shape = strategy["requestedToCapacityRatio"]["shape"] if used else ()
            return {
                "ignored_resources": tuple(args.get("ignoredResources", ())),
                "ignored_resource_groups": tuple(args.get("ignoredResourceGroups", ())),
                "fit_strategy": strategy["type"],
                "fit_resources": tuple((each["name"], each["weight"]) for each in strategy["resources"]),
                "fit_shape": tuple((point["utilization"], point["score"]) for point in shape),
            }
        case "NodeResourcesBalancedAllocation":
            return {"balanced_resources": tuple(each["name"] for each in args["resources"])}
        case "NodeAffinity":
            return {"added_affinity": msgspec.convert(args.get("addedAffinity", {}), NodeAffinity)}
        case "PodTopologySpread":
            listed = msgspec.convert(args.get("defaultConstraints", []), tuple[TopologySpreadConstraint, ...])
            return {"default_constraints": listed if args["defaultingType"] == "List" else None}
        case "InterPodAffinity":
            return {
                "hard_pod_affinity_weight": args["hardPodAffinityWeight"],
                "ignore_preferred_terms_of_existing_pods": args["ignorePreferredTermsOfExistingPods"],
            }
        case "DefaultPreemption":
            return {
                "min_candidate_nodes_percentage": args["minCandidateNodesPercentage"],
                "min_candidate_nodes_absolute": args["minCandidateNodesAbsolute"],
            }
        case "VolumeBinding":
            return {"bind_timeout_seconds": args["bindTimeoutSeconds"]}
    return {}


def test_each_plugin_has_kube_schedulers_extension_points(kube_scheduler):
    _, (plugins,) = kube_scheduler(SCHEDULER)
    theirs = {(plugin["Name"], point.lower()) for point, each in plugins.items() for plugin in each["Enabled"] or ()}
    assert {(name, point.lower()) for name, points in EXTENSION_POINTS.items() for point in points} == theirs


def test_a_missing_pre_filter_or_pre_score_is_refused_only_where_kube_scheduler_fails(shared_control_plane, load):
    profiles = [
        {"schedulerName": f"{name}-{point}".lower(), "plugins": {point: off(name)}}
        for name, points in EXTENSION_POINTS.items()
        for point in {"preFilter", "preScore"}.intersection(points)
    ]
    refused = set()
    for profile in profiles:
        try:
            load(scheduler(profiles=[profile]))
        except BadInput:
            refused.add(profile["schedulerName"])

    # Two nodes, because kube-scheduler does not score a lone one.
    nodes = [
        {"kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"pods": "100"}}} for name in ("a", "b")
    ]
    pods = [
        {"kind": "Pod", "metadata": {"name": name}, "spec": {"schedulerName": name, "containers": [CONTAINER]}}
        for name in (profile["schedulerName"] for profile in profiles)
    ]
    api = shared_control_plane.api
    api.create_all({"apiVersion": "v1", **body} for body in nodes + pods)

    def outcomes():
        conditions = {pod["metadata"]["name"]: pod["status"].get("conditions") for pod in api.list("Pod")}
        return all(conditions.values()) and {name: each[0].get("reason") for name, each in conditions.items()}

    with shared_control_plane.start_scheduler({"profiles": profiles}) as process:
        reasons = process.wait_until(outcomes)
    assert {name: reason for name, reason in reasons.items() if reason} == dict.fromkeys(refused, "SchedulerError")
