"""Whatever `export` writes, `simulate` reads.

The days come from a cluster with no webhook, so they hold work that no manifest loader would have let in.
"""

import json
import random
from unittest.mock import patch

import msgspec
import pytest

from moorage.config.settings import Settings
from moorage.manifests import Manifest, Manifests
from moorage.manifests.yaml_writer import write_yaml
from moorage.rules.known_kinds import KINDS
from moorage.rules.naming import in_namespace
from moorage.rules.timing import timing_of
from tests.devices.limits import TOO_MANY_CLAIMS
from tests.reports.support import simulate
from tests.simulator.support import cohort, flavor, job, manifest, node, pod, pod_group, priority_class, queues
from tests.whatif.support import HOUR, audited, exported

M, K = "moorage.dev", "kueue.x-k8s.io"
# YAML would read each of these as something other than text, if it were written bare.
ODD = ["y", "no", "null", "1e3", "08", "0x1f", "2027-01-15", "1.5", "true", "on", "12345", "0o7"]
ODD_LABELS = [
    {f"{K}/queue-name": "Team_A"},
    {f"{M}/queue-name": "Team_A"},
    {f"{M}/priority-class": "High"},
    {f"{M}/priority-class": "missing"},
    {f"{K}/priority-class": "high"},
    {f"{M}/queuename": "a"},
    {f"{M}/max-exec-time-seconds": "1h"},
    {f"{M}/max-exec-time-seconds": "1800"},
    {f"{K}/max-exec-time-seconds": "0"},
    {f"{M}/pod-group-name": "half"},
    {f"{K}/pod-group-name": "theirs", f"{K}/prebuilt-workload-name": "w"},
    {f"{M}/job-min-parallelism": "1"},
    {f"{M}/profile": "p"},
    {f"{M}/simulate-runtime": "1h"},
]
ODD_ANNOTATIONS = [
    {f"{M}/job-min-parallelism": "1"},
    {f"{M}/job-min-parallelism": "9"},
    {f"{M}/pod-group-total-count": "2"},
    {f"{K}/pod-group-serving": "true"},
    {f"{M}/pod-group-name": "huge", f"{M}/pod-group-total-count": "20000"},
    {f"{M}/pod-group-name": "not a name", f"{M}/pod-group-total-count": "1"},
    {f"{M}/profile": "p"},
]
APART = {"topologyKey": "pool", "labelSelector": {"matchLabels": {f"{M}/pod-group-name": "NO"}}}
SPECS = [
    {},
    {},
    {"resourceClaims": TOO_MANY_CLAIMS},
    {"tolerations": [{"operator": "Exists"}], "overhead": {"cpu": "1m"}},
    {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}}},
    {"topologySpreadConstraints": [APART | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]},
    {"resources": {"requests": {"cpu": 2}}, "terminationGracePeriodSeconds": 0},
]


def annotate(item, annotations):
    metadata = item.setdefault("metadata", {})
    metadata["annotations"] = metadata.get("annotations", {}) | annotations


def mark(rng, item):
    metadata = item.setdefault("metadata", {})
    metadata["labels"] = metadata.get("labels", {}) | {rng.choice(ODD): rng.choice(ODD)}
    if rng.random() < 0.3:
        metadata["labels"] |= rng.choice(ODD_LABELS)
    if rng.random() < 0.2:
        annotate(item, rng.choice(ODD_ANNOTATIONS))


def cluster(rng):
    preemption = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    objects = [priority_class("high", 10), cohort("all"), manifest("v1", "Namespace", "default")]
    for name in rng.sample(ODD, 2):
        objects += node(name, 10, labels={"pool": name}), flavor(name, nodeLabels={"pool": name})
    quotas = {each["metadata"]["name"]: {"cpu": 4} for each in objects if each["kind"] == "ResourceFlavor"}
    for name in ("a", "null"):
        objects += queues(name, quotas, cohortName="all", preemption=preemption)
    for item in objects:
        yield item
        if rng.random() < 0.15:
            again, gone = json.loads(json.dumps(item)), rng.randrange(1, 4 * HOUR)
            annotate(item, {f"{M}/simulate-delete": f"{gone}s"})
            annotate(again, {f"{M}/simulate-update": f"{gone + rng.randrange(1, HOUR)}s"})
            yield from [again] * rng.randrange(2)
    yield manifest(f"{M}/v1", "PlacementProfile", "p", spec={"podSpec": {"nodeSelector": {"pool": next(iter(quotas))}}})


def in_group(rng, name, size, queue):
    """The metadata of a member, in one of the ways that it can be written."""
    prefix = rng.choice((M, M, K))
    labels, annotations = {f"{M}/queue-name": queue}, {f"{prefix}/pod-group-total-count": str(size)}
    if rng.random() < 0.5:
        labels[f"{prefix}/pod-group-name"] = name[:20].upper()
    else:
        annotations[f"{prefix}/pod-group-name"] = name * rng.choice((1, 4))
    return {"labels": labels, "annotations": annotations}


def workload(rng, name, **options):
    queue, pods, rank = rng.choice(("a", "a", "null", "nowhere")), rng.randint(1, 3), rng.choice((None, None, "high"))
    match rng.randrange(7):
        case 0:
            return pod_group(name, queue, pods, size=pods + rng.choice((0, 0, 1)), priority_class=rank, **options)
        case 1:
            return [pod(name, queue=rng.choice((queue, None)), priority=rng.choice((None, -5, 9)), **options)]
        case 2:
            made = [pod(f"{name}-{index}", **options) for index in range(pods)]
            marks = in_group(rng, name, pods, queue)
            for each in made:
                each["metadata"]["labels"] = dict(marks["labels"])
                annotate(each, marks["annotations"])
            return made
        case 3 | 4:
            # One group in two Jobs, which may be in a queue themselves.
            own, marks = rng.choice((queue, None)), in_group(rng, name, 2 * pods, queue)
            made = [job(f"{name}-{half}", own, pods, **options) for half in "ab"]
            for each in made:
                each["spec"]["template"]["metadata"] = json.loads(json.dumps(marks))
            return made
    spec = {"completions": rng.choice((None, 0, pods, pods + 2)), "parallelism": rng.choice((0, pods, pods, pods))}
    return [job(name, rng.choice((queue, queue, None)), pods, 2, priority_class=rank, spec=spec, **options)]


def day(rng):
    yield from list(cluster(rng))
    for name in (*ODD, "a" * 58, "a.b"):
        submit = rng.choice((0, rng.randrange(1, 4 * HOUR)))
        runtime = rng.choice((None, "0s", *[f"{rng.randrange(1, 3 * HOUR)}s"] * 4))
        for item in workload(rng, name, submit=f"{submit}s", runtime=runtime):
            mark(rng, item)
            if item["kind"] == "Job":
                mark(rng, item["spec"]["template"])
                item["spec"]["template"]["spec"] |= rng.choice(SPECS)
            elif rng.random() < 0.3:
                item["spec"] |= rng.choice(SPECS)
                # It was bound by hand, so it runs whatever is wrong with it.
                item["spec"]["nodeName"] = rng.choice(ODD)
            chance, later = rng.random(), f"{submit + rng.randrange(1, HOUR)}s"
            if chance < 0.15:
                annotate(item, {f"{M}/simulate-delete": later})
            elif chance < 0.3:
                released = json.loads(json.dumps(item))
                del released["metadata"]["annotations"][f"{M}/simulate-submit"]
                annotate(released, {f"{M}/simulate-update": later})
                annotate(item, {f"{M}/hold": "true"})
                yield released
            yield item


def history(objects, *, kueue_labels):
    """The events of a cluster that holds these objects, which nothing has checked."""
    items = [in_namespace(msgspec.convert(each, KINDS[each["kind"]])) for each in objects]
    unchecked = Manifests([Manifest(item, "day", *timing_of(item)) for item in items], [])
    settings = Settings(claim_every_pod=True, kueue_labels=kueue_labels)
    with (
        patch("moorage.manifests.load", return_value=unchecked),
        patch("moorage.config.loading.settings_of", return_value=settings),
    ):
        return audited(until="8h")


def replayed(documents, folder):
    (folder / "day.yaml").write_text(write_yaml(documents))
    return simulate(folder, "day", "--until", "8h")


@pytest.mark.parametrize("seed", range(12))
def test_any_period_of_any_day_is_read(seed, tmp_path):
    rng = random.Random(seed)
    events = history(list(day(rng)), kueue_labels=bool(seed % 2))

    for since in (0, rng.randrange(1, 4 * HOUR)):
        documents = exported(events, since, since + rng.choice((HOUR, 9 * HOUR))).documents
        result = replayed(documents, tmp_path)

        jobs = {each["metadata"]["name"] for each in documents if each["kind"] == "Job"}
        running = {each["metadata"]["name"] for each in documents if each.get("spec", {}).get("nodeName")}
        assert jobs <= {each["name"] for each in result["workloads"]}
        assert running <= {each["name"] for each in result["pods"] if each["node"]}


def test_a_queued_job_whose_template_names_a_group_is_still_the_workload(tmp_path):
    work = job("w", "q", 2, runtime="2h")
    labels = {f"{M}/queue-name": "q", f"{M}/pod-group-name": "g"}
    work["spec"]["template"]["metadata"] = {"labels": labels, "annotations": {f"{M}/pod-group-total-count": "2"}}
    events = audited(node("n"), flavor("f"), queues("q", {"f": {"cpu": 4}}), work)

    for since in (0, HOUR):
        documents = exported(events, since).documents

        [template] = [each["spec"]["template"] for each in documents if each["kind"] == "Job"]
        assert template["metadata"] == work["spec"]["template"]["metadata"]
        [outcome] = replayed(documents, tmp_path)["workloads"]
        assert (outcome["name"], outcome["state"], outcome["count"]) == ("w", "Finished", 2)
