"""A stand-in for the Cluster Autoscaler's CRD, and the autoscaler's side of a ProvisioningRequest."""

import json

from tests.live.objects import manifest
from tests.live.team import pod_spec

GROUP = "autoscaling.x-k8s.io"
CLASS = f"best-effort-atomic-scale-up.{GROUP}"
MARK = "moorage.dev/provisioning-request"
KIND = "ProvisioningRequest"


def install(cluster):
    text = {"type": "string"}
    reference = {"type": "object", "required": ["name"], "properties": {"name": text}}
    fields = {"count": {"type": "integer", "minimum": 1}, "podTemplateRef": reference}
    pod_set = {"type": "object", "required": list(fields), "properties": fields}
    spec = {
        "type": "object",
        "required": ["podSets", "provisioningClassName"],
        "properties": {
            "podSets": {"type": "array", "minItems": 1, "maxItems": 32, "items": pod_set},
            "provisioningClassName": text,
            "parameters": {"type": "object", "additionalProperties": text},
        },
    }
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}, "schema": schema}
    names = {"kind": KIND, "plural": "provisioningrequests"}
    name = f"provisioningrequests.{GROUP}"
    crd = {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]}
    cluster.create(manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=crd))
    cluster.plane.kubectl("wait", "--for=condition=Established", f"crd/{name}")


def requests(team):
    return team.cluster.api.list(KIND, team.name)


def templates(team):
    return team.cluster.api.list("PodTemplate", team.name)


def wait_request(team, after=None):
    """The only one, once it is another than `after`."""

    def only():
        found = requests(team)
        return len(found) == 1 and not (after and found[0]["metadata"]["uid"] == after["metadata"]["uid"]) and found[0]

    return team.wait(only, "one ProvisioningRequest")


def wait_nothing_left(team):
    team.wait(lambda: not (requests(team) or templates(team)), "the requests and their templates to be deleted")


def answer(team, request, *types, message="as the test says", details=None):
    said = {"status": "True", "reason": "Tested", "message": message, "lastTransitionTime": "2027-01-01T00:00:00Z"}
    status = {"conditions": [said | {"type": each} for each in types], "provisioningClassDetails": details}
    team.cluster.api.patch(KIND, request["metadata"]["name"], {"status": status}, team.name, "status")


def leftover_template():
    """One whose workload has gone."""
    made = manifest("v1", "PodTemplate", "left", {MARK: "left"}, template={"spec": pod_spec()})
    purpose = {"request": "left", "workload": "gone", "attempt": 0, "at": 0}
    made["metadata"]["annotations"] = {MARK: json.dumps(purpose)}
    return made
