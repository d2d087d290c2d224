import pytest
from msgspec.structs import replace

from moorage.config import load_settings
from moorage.config.policies import load_policies
from moorage.config.settings import Election, Settings
from moorage.placement.profile import DEFAULT_FILTERS, DEFAULT_SCORES, Profile
from tests.config.documents import OWN, SCHEDULER, args, off, on, plugins, ratio, scheduler, spread, strategy

INSTALLED = load_policies(None)
KUBE_SCHEDULERS = Profile(
    name="default-scheduler",
    percentage_of_nodes_to_score=0,
    scores=DEFAULT_SCORES,
    fit_resources=(("cpu", 1), ("memory", 1)),
    balanced_resources=("cpu", "memory"),
)


def scores(**weights):
    return tuple((name, weights.get(name, weight)) for name, weight in DEFAULT_SCORES)


def test_without_a_file_the_moorage_profile_applies():
    assert load_settings([], live=True) == Settings(policies=INSTALLED)


def test_offline_every_pod_and_kueues_labels_count(load):
    expected = Settings(live=False, claim_every_pod=True, kueue_labels=True, policies=INSTALLED)
    assert load(OWN | {"adoptKueueLabels": False}) == expected


def test_an_empty_scheduler_configuration_brings_kube_schedulers_defaults(load):
    assert load(SCHEDULER, live=True) == Settings(
        profiles=(replace(KUBE_SCHEDULERS, name="moorage"),), qps=50, burst=100, policies=INSTALLED
    )


PROFILES = {
    "null is absent": (scheduler(profiles=[{"plugins": None, "pluginConfig": None}], extenders=None), {}),
    "a whole float is an integer": (scheduler(percentageOfNodesToScore=30.0), {"percentage_of_nodes_to_score": 30}),
    "a profile's 0 beats the global percentage": (
        scheduler(percentageOfNodesToScore=30, profiles=[{"percentageOfNodesToScore": 0}]),
        {},
    ),
    "multiPoint overrides in place": (plugins(multiPoint=on(NodeAffinity=9)), {"scores": scores(NodeAffinity=9)}),
    "enabled with no weight is 1": (plugins(multiPoint=on("TaintToleration")), {"scores": scores(TaintToleration=1)}),
    "score's weight beats multiPoint's": (
        plugins(multiPoint=on(TaintToleration=9), score=on(TaintToleration=5)),
        {"scores": scores(TaintToleration=5)},
    ),
    "a filter enabled again goes first": (
        plugins(filter=on("InterPodAffinity")),
        {"filters": ("InterPodAffinity", *(each for each in DEFAULT_FILTERS if each != "InterPodAffinity"))},
    ),
    "a filter disabled and enabled goes last": (
        plugins(filter=off("NodeUnschedulable") | on("NodeUnschedulable")),
        {"filters": (*DEFAULT_FILTERS[1:], "NodeUnschedulable")},
    ),
    "a star clears one point and leaves the preFilters": (plugins(filter=off("*")), {"filters": ()}),
    "a star clears multiPoint": (
        plugins(multiPoint=off("*") | on("SchedulingGates", "PrioritySort", "DefaultBinder", "NodeResourcesFit")),
        {
            "pre_filters": (),
            "filters": ("NodeResourcesFit",),
            "scores": (("NodeResourcesFit", 1),),
            "preemption": False,
        },
    ),
    "scoring can be off": (plugins(preScore=off("*"), score=off("*")), {"scores": ()}),
    "preemption can be off": (plugins(postFilter=off("DefaultPreemption")), {"preemption": False}),
    "attachable-volumes is a resource to fit": (
        strategy("MostAllocated", resources=[{"name": "attachable-volumes", "weight": 3}, {"name": "cpu"}]),
        {"fit_strategy": "MostAllocated", "fit_resources": (("attachable-volumes", 3), ("cpu", 1))},
    ),
    "attachable-volumes is a resource to balance": (
        args("NodeResourcesBalancedAllocation", resources=[{"name": "cpu"}, {"name": "attachable-volumes"}]),
        {"balanced_resources": ("cpu", "attachable-volumes")},
    ),
    "packing is added last, with its own default weight": (
        plugins(score=on("AcceleratorPacking")),
        {"scores": (*DEFAULT_SCORES, ("AcceleratorPacking", 10))},
    ),
    "packing's args do not enable it": (
        args("AcceleratorPacking", resources=["a.io/b"], extraResources=["*/c"]),
        {"accelerators": ("a.io/b", "*/c")},
    ),
    "a ratio has a shape": (
        ratio((0, 10), (100, 0)),
        {"fit_strategy": "RequestedToCapacityRatio", "fit_shape": ((0, 10), (100, 0))},
    ),
    "an empty list turns default spreading off": (spread(), {"default_constraints": ()}),
    "args may say what they are": (
        args("VolumeBinding", apiVersion=SCHEDULER["apiVersion"], kind="VolumeBindingArgs", bindTimeoutSeconds=0),
        {"bind_timeout_seconds": 0},
    ),
}


@pytest.mark.parametrize(("document", "changes"), PROFILES.values(), ids=PROFILES)
def test_a_profile_changes_only_as_written(load, document, changes):
    assert load(document).profiles == (replace(KUBE_SCHEDULERS, **changes),)


def test_default_constraints_lose_their_match_label_keys(load):
    (constraint,) = load(spread({"matchLabelKeys": ["revision"], "minDomains": 3})).profiles[0].default_constraints
    assert (constraint.match_label_keys, constraint.min_domains) == ((), 3)


SETTINGS = {
    "a negative qps lifts the limit": (scheduler(clientConnection={"qps": -1, "burst": 5}), {"qps": 0, "burst": 0}),
    "zero is the default": (scheduler(clientConnection={"qps": 0, "burst": 0}), {}),
    "the kubeconfig is kept": (scheduler(clientConnection={"kubeconfig": "a.conf"}), {"kubeconfig": "a.conf"}),
    "durations give the election": (
        scheduler(leaderElection={"leaseDuration": "1m", "retryPeriod": "500ms"}),
        {"election": Election(60, 10, 0.5)},
    ),
    "durations do not count without an election": (
        scheduler(leaderElection={"leaderElect": False, "leaseDuration": "1s"}),
        {},
    ),
    "fields with no meaning are accepted": (
        scheduler(
            parallelism=4,
            enableProfiling=False,
            enableContentionProfiling=False,
            delayCacheUntilActive=True,
            extenders=[],
            clientConnection={"contentType": "application/json", "acceptContentTypes": ""},
            leaderElection={"resourceLock": "leases", "resourceName": "a", "resourceNamespace": "b"},
        ),
        {},
    ),
}


@pytest.mark.parametrize(("document", "changes"), SETTINGS.values(), ids=SETTINGS)
def test_settings_change_only_as_written(load, document, changes):
    assert load(document, live=True) == replace(load(SCHEDULER, live=True), **changes)


def test_both_documents_apply_from_one_file_or_two(load, tmp_path):
    own = tmp_path / "own.yaml"
    own.write_bytes(
        b"\xef\xbb\xbf---\r\n# Ours\r\napiVersion: moorage.dev/v1\r\nkind: Configuration\r\n"
        b"adoptKueueLabels: true\r\ntopicPrefix: blue.\r\nwindow: 64\r\nanswerDeadline: 1m30s\r\n---\r\n"
    )
    theirs = scheduler(podMaxBackoffSeconds=60)
    expected = replace(load(theirs, live=True), kueue_labels=True, topic_prefix="blue.", window=64, answer_deadline=90)
    assert expected.max_backoff == 60
    assert load_settings([str(own), str(tmp_path / "config.yaml")], live=True) == expected
    fields = {"adoptKueueLabels": True, "topicPrefix": "blue.", "window": 64, "answerDeadline": "90s"}
    assert load(theirs, OWN | fields, live=True) == expected


WARNINGS = {
    "leaderElection.leaderElect: false has no effect": scheduler(leaderElection={"leaderElect": False}),
    "score.disabled[0]: unknown plugin 'ImageLocalty' (did you mean ImageLocality?)": plugins(
        score=off("ImageLocalty")
    ),
    "pluginConfig[0]: unknown plugin 'Coscheduling'": args("Coscheduling", permitWaitingTimeSeconds=10),
    "args: ImageLocality takes no args": args("ImageLocality", weight=5),
    "args.shape: has no effect": args("VolumeBinding", shape=[{"utilization": 0, "score": 10}]),
}


@pytest.mark.parametrize(("warning", "document"), WARNINGS.items(), ids=WARNINGS)
def test_what_has_no_effect_loads_with_a_warning(load, caplog, warning, document):
    assert load(document, live=True) == load(SCHEDULER, live=True)
    (message,) = caplog.messages
    assert warning in message
