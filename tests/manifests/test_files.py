"""However a file is saved, it gives the same objects."""

import io
import json
from datetime import UTC, datetime

import pytest
import yaml

from moorage.manifests import load
from moorage.model.duration import parse_duration
from moorage.model.errors import BadInput
from moorage.model.requests import pod_requests
from tests.manifests.samples import COPIES, asking, cluster_queue, controller, manifest, node, pod

PODS = [pod(name, {"annotations": {"note": "Zürich: 東京 🚢"}}) for name in ("a", "b")]
YAML = yaml.safe_dump_all(PODS, allow_unicode=True)
LIST = {"apiVersion": "v1", "items": PODS, "kind": "List"}
TYPED = {
    "apiVersion": "v1",
    "items": [{"metadata": PODS[0]["metadata"], "spec": PODS[0]["spec"]}, PODS[1]],
    "kind": "PodList",
}
FORMS = {
    "crlf": YAML.replace("\n", "\r\n"),
    "bom": YAML.encode("utf-8-sig"),
    "utf-16": YAML.encode("utf-16"),
    "empty documents and comments": f"# none\n---\n---\n{YAML}...\n---\n# end\n",
    "flow style": yaml.safe_dump_all(PODS, default_flow_style=True),
    "list": yaml.safe_dump(LIST),
    "typed list": yaml.safe_dump(TYPED),
    "json list with tabs": json.dumps(LIST, indent="\t"),
    "json with a bom": json.dumps(LIST).encode("utf-8-sig"),
    "json typed list": json.dumps(TYPED),
    "json array": json.dumps(PODS),
    "json in a row": "\n".join(json.dumps(each, indent=2) for each in PODS),
    "json as yaml documents": "\n---\n".join(json.dumps(each, ensure_ascii=False) for each in PODS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_objects(objects, form):
    loaded = objects(FORMS[form])
    assert loaded == objects(YAML)
    assert [item.metadata.annotations["note"] for item in loaded] == ["Zürich: 東京 🚢"] * 2


def test_anchors_merge_keys_nulls_and_timestamps(objects):
    (loaded,) = objects("""
        apiVersion: v1
        kind: Pod
        metadata: {name: a, creationTimestamp: 2026-01-02T03:04:05Z, annotations: , labels: {day: 2026-01-02, bare: }}
        spec:
          tolerations:
          containers:
          - &first {name: one, resources: {limits: {cpu: 1}}}
          - {name: two, <<: *first}
    """)
    assert loaded.metadata.creation_timestamp == datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert loaded.metadata.labels == {"day": "2026-01-02", "bare": ""}
    assert [container.name for container in loaded.spec.containers] == ["one", "two"]
    assert pod_requests(loaded) == {"cpu": 2000}


@pytest.mark.parametrize(
    ("resource", "text", "value"),
    [
        ("cpu", "1", 1000),
        ("cpu", "0.1", 100),
        ("cpu", "500m", 500),
        ("memory", "129e6", 129_000_000),
        ("memory", "1.5Gi", 3 * 2**29),
    ],
)
def test_quantities_need_no_quotes(objects, resource, text, value):
    (loaded,) = objects(yaml.safe_dump(asking(requests={resource: "HERE"})).replace("HERE", text))
    assert pod_requests(loaded) == {resource: value}


def test_a_whole_number_may_have_a_point(objects):
    assert objects(controller(replicas=3.0))[0].spec.replicas == 3


def test_a_folder_is_read_in_order_without_hidden_or_other_files(tmp_path):
    (tmp_path / "b").mkdir()
    for file in ("c.json", "b/a.yml", "a.YAML", ".d.yaml", "e.txt"):
        (tmp_path / file).write_text(json.dumps(pod(file.lower().replace("/", ".").lstrip("."))))
    (tmp_path / "b" / "up").symlink_to(tmp_path)
    assert [m.object.metadata.name for m in load([str(tmp_path)]).objects] == ["a.yaml", "b.a.yml", "c.json"]


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(YAML.encode())))
    assert [m.source for m in load(["-"]).objects] == [f"standard input, Pod default/{name}" for name in "ab"]


def test_a_missing_file_and_an_empty_folder_are_named(tmp_path):
    with pytest.raises(BadInput, match=r"gone\.yaml: No such file"):
        load([str(tmp_path / "gone.yaml")])
    with pytest.raises(BadInput, match="the folder has no"):
        load([str(tmp_path)])


def test_generated_names_are_distinct_repeatable_and_avoid_written_ones(objects):
    unnamed = pod(None, {"generateName": "web-"})
    names = [item.metadata.name for item in objects(unnamed, unnamed)]
    assert len(set(names)) == 2
    assert all(name.startswith("web-") for name in names)
    assert [item.metadata.name for item in objects(unnamed, pod(names[0]))] == names[::-1]


def test_copies_are_numbered_and_share_their_spec(read):
    first, second = read(pod(metadata={"annotations": {COPIES: "2", "moorage.dev/simulate-submit": "1m30s"}})).objects
    assert (first.source, second.source) == ("a.yaml, Pod default/web-0", "a.yaml, Pod default/web-1")
    assert first.submit == second.submit == 90
    assert first.object.spec is second.object.spec


def test_copies_of_a_node_have_their_own_hostname_and_uid(objects):
    metadata = {"uid": "u", "annotations": {COPIES: "2"}, "labels": {"kubernetes.io/hostname": "n"}}
    loaded = objects(node(metadata=metadata, pods=1))
    assert [(n.metadata.uid, *n.metadata.labels.values()) for n in loaded] == [("u-0", "n-0"), ("u-1", "n-1")]


def test_kueues_queues_load_in_both_versions(objects):
    old = cluster_queue(
        "kueue.x-k8s.io/v1beta1", flavorFungibility={"whenCanBorrow": "Borrow", "whenCanPreempt": "Preempt"}
    )
    fungibility = {"whenCanPreempt": "MayStopSearch"}
    new = cluster_queue("kueue.x-k8s.io/v1beta2", flavorFungibility=fungibility)
    assert objects(old) == objects(new) == objects(cluster_queue(flavorFungibility=fungibility))


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_queue_label_reaches_the_pod_template(objects, kind):
    (loaded,) = objects(controller(kind, {"labels": {"kueue.x-k8s.io/queue-name": "q"}}))
    assert loaded.spec.template.metadata.labels == {"app": "a", "kueue.x-k8s.io/queue-name": "q"}


def test_what_cannot_affect_scheduling_is_skipped_silently(read):
    labelled = {"labels": {"moorage.dev/queue-name": "q"}}
    loaded = read(manifest("v1", "ConfigMap", metadata=labelled), manifest("serving.knative.dev/v1", "Service", spec=1))
    assert (loaded.objects, loaded.skipped) == ([], [])


def test_a_field_from_a_newer_kubernetes_is_passed_over(objects):
    assert objects(pod(somethingNew={"a": 1})) == objects(pod())


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (node(cpu=1), "a.yaml, Node n: a Node without status.allocatable.pods can hold no pod"),
        ("# nothing\n", "a.yaml: holds no objects"),
    ],
)
def test_what_would_surprise_gives_a_warning(read, content, warning):
    (given,) = read(content).skipped
    assert warning in given


def test_durations_are_written_as_in_go():
    durations = {"0": 0, "90s": 90, "1h30m": 5400, "1.5h": 5400, "500ms": 0.5, "2d": 172800}
    assert {text: parse_duration(text) for text in durations} == durations


@pytest.mark.parametrize("text", ["", "90", "-1s", "1 h", "1hs", "1e3s", "1.2.3s", "999999d"])
def test_other_durations_are_refused(text):
    with pytest.raises(ValueError, match=r"not a duration|longer than"):
        parse_duration(text)
