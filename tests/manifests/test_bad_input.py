"""Whatever is wrong is refused with the file, the object and the field."""

import json

import pytest
import yaml

from moorage.manifests import input_limits, load
from moorage.model.errors import BadInput
from tests.devices.limits import TOO_MANY_CLAIMS
from tests.manifests.samples import (
    COPIES,
    asking,
    cluster_queue,
    container,
    controller,
    cron_job,
    damaged,
    job,
    manifest,
    member,
    node,
    pod,
    template,
)

QUEUED = {"labels": {"moorage.dev/queue-name": "q"}}
KUEUED = {"labels": {"kueue.x-k8s.io/queue-name": "q"}}


def spread(selector):
    constraint = {"maxSkew": 1, "topologyKey": "z", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
    return pod(topologySpreadConstraints=[constraint])


def annotated(key, value):
    return pod(metadata={"annotations": {key: value}})


def test_a_message_names_file_line_object_and_field(refusal):
    assert refusal(asking(requests={"memory": "1GB"})) == (
        "a.yaml, line 1, Pod default/web: spec.containers[0].resources.requests.memory: "
        "'1GB' is not a quantity such as 2, 500m, 129e6 or 1.5Gi"
    )


WRONG = {
    "metadata.labels.a: expected text, got the boolean true; put it in quotes": pod(metadata={"labels": {"a": True}}),
    "nodeSelector.v: expected text, got the number 1.1; put it in quotes": pod(nodeSelector={"v": 1.10}),
    "labels.a: 'b c' is not a label value": pod(metadata={"labels": {"a": "b c"}}),
    "limits.cpu: -1 is negative": asking(limits={"cpu": -1}),
    "requests.cpu: 2 is above the limit of 500m": asking(requests={"cpu": 2}, limits={"cpu": "500m"}),
    "limits[nvidia.com/gpu]: must be a whole number": asking(limits={"nvidia.com/gpu": 0.5}),
    "requests.memroy: unknown resource": asking(requests={"memroy": 1}),
    "status.capacity.Memory: unknown resource": node(Memory=1),
    "kind: is required": {"apiVersion": "v1"},
    "kind: ' Pod  ' is not the name of a kind": manifest("v1", " Pod  "),
    "apiVersion: is required": {"kind": "Pod"},
    "metadata.name: is required": pod(None),
    "metadata.name: must have": pod("Web_1"),
    "metadata.namespace: must have": pod(metadata={"namespace": "a.b"}),
    "spec.containers: is required": pod(containers=None),
    "spec.containers: needs at least one": pod(containers=[]),
    "spec.containers: expected a list, got a mapping": pod(containers=container()),
    "spec.replicas: expected a whole number, got the text '3'": controller(replicas="3"),
    "spec.selector: must name labels": controller(selector={"matchLabels": {"app": "b"}}),
    "values: In needs at least one value": spread({"matchExpressions": [{"key": "a", "operator": "In"}]}),
    "operator: Gt is for node affinity": spread(
        {"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["1"]}]}
    ),
    "labelSelector.app: unknown field": spread({"app": "a"}),
    "tolerations[0].effect: expected one of NoExecute": pod(tolerations=[{"key": "a", "effect": "noschedule"}]),
    "creationTimestamp: expected a time": pod(metadata={"creationTimestamp": "2026-01-01T00:00:00"}),
    "simulate-submit]: '90' is not a duration": annotated("moorage.dev/simulate-submit", "90"),
    "simulate-runtime]: '-1h' is not": job(template=template({"annotations": {"moorage.dev/simulate-runtime": "-1h"}})),
    "simulate-run]: unknown annotation": annotated("moorage.dev/simulate-run", "1h"),
    "this is a label": annotated("moorage.dev/queue-name", "q"),
    "did you mean moorage.dev/queue-name?": pod(metadata={"labels": {"moorage.dev/queuename": "q"}}),
    "spec.nodeselector: unknown field; did you mean nodeSelector?": pod(nodeselector={"a": "b"}),
    "resource: unknown field; did you mean resources?": pod(containers=[container(resource={})]),
    "request: unknown field; did you mean requests?": asking(request={"cpu": 1}),
    "nominalquota: unknown field; did you mean nominalQuota?": cluster_queue(quota={"nominalquota": 1}),
    "spec.colour: unknown field": cluster_queue(colour="red"),
    "spec.tolerations: this field does not belong here": controller(tolerations=[]),
    "kind: unknown kind; did you mean Pod?": manifest("v1", "pod"),
    "kind: unknown kind; did you mean Deployment?": manifest("apps/v1", "Deploymnet"),
    "apiVersion: expected apps/v1, got extensions/v1beta1": manifest("extensions/v1beta1", "Deployment"),
    "simulate-copies]: '-1' is not a whole number": annotated(COPIES, "-1"),
    "simulate-copies]: '1000001' is not": annotated(COPIES, "1000001"),
    "spec.replicas: 2,000,000,000 is above the limit": controller(replicas=2_000_000_000),
    "spec.completions: 2,000,000,000 is above the limit": job(completions=2_000_000_000),
    "passes the limit of 2,000,000 objects": controller(metadata={"annotations": {COPIES: "9999"}}, replicas=9999),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_field_is_named(refusal, message):
    assert message in refusal(WRONG[message])
    assert message in refusal(json.dumps(WRONG[message]), name="a.json")


LAUGHS = "a0: &a0 [ha]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(300))
BROKEN = {
    "tab": ("a.yaml", "a:\n\tb: 1\n", "spaces, not tabs"),
    "duplicate": ("a.yaml", "a: 1\nb: 2\na: 3\n", "a.yaml, line 3, column 1: duplicate key a"),
    "json duplicate": ("a.json", '{"a": {"b": 1, "b": 2}}', "a.json: duplicate key b"),
    "json syntax": ("a.json", '{\n"a": 1,\n}', "a.json, line 3: JSON is malformed"),
    "json cut short": ("a.json", '{\n"a": [', "a.json, line 2: "),
    "binary": ("a.yaml", b"\x1f\x8b\x08\x00", "a.yaml, line 1: not UTF-8 text"),
    "json latin-1": ("a.json", b'{"a": "\xe9"}', "UTF-8"),
    "prose": ("a.yaml", "hello", "expected an object with apiVersion and kind"),
    "template": ("a.yaml", "a: {{ .Values.a }}", "must be rendered first"),
    "laughs": ("a.yaml", LAUGHS, "aliases expand past the limit of 4 MiB"),
    "recursive alias": ("a.yaml", "a: &a [*a]", "inside its own anchor"),
    "deep by aliases": ("a.yaml", CHAIN, input_limits.TOO_DEEP),
    "deep": ("a.yaml", "a: " + "[" * 201 + "]" * 201, input_limits.TOO_DEEP),
    # Some builds of libyaml stop at a depth of their own, in their own words.
    "very deep": ("a.yaml", "a: " + "[" * 100_000, "nest"),
    "json very deep": ("a.json", "[" * 100_000 + "]" * 100_000, input_limits.TOO_DEEP),
    "json deep": ("a.json", "[" * 201 + "]" * 201, input_limits.TOO_DEEP),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_is_named(refusal, case):
    name, content, message = BROKEN[case]
    assert message in refusal(content, name=name)


def test_aliases_are_limited_across_a_file(refusal):
    assert "1 GiB a file" in refusal(
        f"kind: A\napiVersion: a.b/v1\na: &a {'a' * 2**20}\n" + "---\n{kind: A, apiVersion: a.b/v1, a: *a}\n" * 1100
    )


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "big.yaml", "wb") as file:
        file.truncate(input_limits.FILE_BYTES + 1)
    with pytest.raises(BadInput, match="larger than the limit of 8 GiB"):
        load([file.name])


def test_a_duplicate_object_names_both_places(refusal):
    message = refusal(annotated(COPIES, "2"), pod("web-1", {"namespace": "default"}))
    assert "Pod default/web-1: metadata.name: duplicate of the object at a.yaml, line 1" in message


def test_terminal_escapes_stay_text(refusal):
    assert "\x1b" not in refusal(pod("\x1b[2J", {"labels": {"\x1b[2J": "a"}}))


def switched_on(name):
    return {"annotations": {f"kueue.x-k8s.io/{name}": "true"}}


UNSUPPORTED = {
    "a pod with more than 32 resource claims": pod(resourceClaims=TOO_MANY_CLAIMS),
    "in the pod template, Moorage does not support a pod with more than 32 resource claims": job(
        template=template(resourceClaims=TOO_MANY_CLAIMS)
    ),
    "spec.podSpec.resourceClaims": manifest(
        "moorage.dev/v1", "PlacementProfile", spec={"podSpec": {"resourceClaims": TOO_MANY_CLAIMS}}
    ),
    "admission checks": cluster_queue("kueue.x-k8s.io/v1beta1", admissionChecks=["a"]),
    "admission-gated-by": job(KUEUED, template=template({"annotations": {"kueue.x-k8s.io/admission-gated-by": "a"}})),
    "prebuilt-workload-name": job({"labels": KUEUED["labels"] | {"kueue.x-k8s.io/prebuilt-workload-name": "w"}}),
    "pod-group-fast-admission": pod(metadata=KUEUED | switched_on("pod-group-fast-admission")),
    "pod-group-serving": pod(metadata=KUEUED | switched_on("pod-group-serving")),
    "job-completions-equal-parallelism": job(KUEUED | switched_on("job-completions-equal-parallelism")),
    "elastic jobs": cron_job(job(KUEUED | switched_on("elastic-job"))),
    "more than 10,000 pods (spec.parallelism)": job(QUEUED, parallelism=10_001),
    "more than 10,000 pods (pod-group-total-count)": member(size="10001"),
    "kueue.x-k8s.io/queue-name on a RayService": manifest("ray.io/v1", "RayService", metadata=KUEUED),
    "queue-name on a DaemonSet": controller("DaemonSet", QUEUED),
}


@pytest.mark.parametrize("feature", UNSUPPORTED)
def test_what_is_unsupported_is_refused_by_name_or_listed(read, refusal, feature):
    assert feature in refusal(UNSUPPORTED[feature])
    loaded = read(UNSUPPORTED[feature], pod("kept"), skip_unsupported=True)
    assert [manifest.object.metadata.name for manifest in loaded.objects] == ["kept"]
    assert [feature in line for line in loaded.skipped] == [True]


@pytest.mark.parametrize(
    "sound",
    [
        pod(containers=[container(resources={"limits": {"cpu": 1}})], resources={"limits": {"cpu": 2}}),
        cluster_queue("kueue.x-k8s.io/v1beta1", flavorFungibility={"whenCanBorrow": "Borrow"}),
        {"apiVersion": "v1", "kind": "List", "items": [controller(metadata={"annotations": {COPIES: "2"}})]},
        manifest("ray.io/v1", "RayService", metadata=KUEUED),
    ],
    ids=lambda sound: sound["kind"],
)
def test_damage_raises_nothing_but_bad_input(read, sound):
    messages = []
    for content in damaged(sound):
        for text in (json.dumps(content), yaml.dump(content, Dumper=yaml.CSafeDumper)):
            try:
                read(text)
            except BadInput as error:
                messages.append(str(error))
    assert messages
    assert all(message.startswith("a.yaml") for message in messages)


@pytest.mark.parametrize(("plain", "pasted"), [("  nodeName", "\xa0\xa0nodeName"), (": ", ":\xa0"), (": n", ":\xa0n")])
def test_a_no_break_space_is_named(refusal, objects, plain, pasted):
    text = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec:\n  containers: [{name: c}]\n  nodeName: n\n"
    assert objects(text)[0].spec.node_name == "n"
    assert "a no-break space" in refusal(text.replace(plain, pasted))
