"""What Moorage's ServiceAccounts may do, and what the API server's audit log says that they did."""

import json
from itertools import product
from typing import NamedTuple

from tests.rig.webhook import NAMESPACE

_ACCOUNT = f"system:serviceaccount:{NAMESPACE}:"
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": [f"system:serviceaccounts:{NAMESPACE}"]}],
}


class Right(NamedTuple):
    account: str
    verb: str
    group: str
    resource: str
    # Empty for any.
    name: str
    namespace: str


def auditing(folder):
    """The API server's flags."""
    (folder / "policy.json").write_text(json.dumps(_POLICY))
    return [f"--audit-policy-file={folder / 'policy.json'}", f"--audit-log-path={folder / 'audit.log'}"]


def granted(api):
    rights = set()
    for binding in (*api.list("ClusterRoleBinding"), *api.list("RoleBinding")):
        namespace, role = binding["metadata"].get("namespace", ""), binding["roleRef"]
        if accounts := [each["name"] for each in binding.get("subjects") or () if each.get("namespace") == NAMESPACE]:
            for rule in api.get(role["kind"], role["name"], namespace)["rules"]:
                parts = rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
                rights.update(Right(*each, namespace) for each in product(accounts, *parts))
    return rights


def requests(folder):
    """Each with its HTTP status."""
    # The last line may be half written.
    for line in (folder / "audit.log").read_text().split("\n")[:-1]:
        event = json.loads(line)
        if target := event.get("objectRef"):
            resource = "/".join(filter(None, [target["resource"], target.get("subresource")]))
            where = target.get("name", ""), target.get("namespace", "")
            account = event["user"]["username"].removeprefix(_ACCOUNT)
            request = Right(account, event["verb"], target.get("apiGroup", ""), resource, *where)
            yield request, event.get("responseStatus", {}).get("code", 0)


def unused(api, folder):
    used = {
        request._replace(name=name, namespace=namespace)
        for request, status in requests(folder)
        if 200 <= status < 300
        for name, namespace in product((request.name, ""), (request.namespace, ""))
    }
    return sorted(granted(api) - used)


def allowed(api, user, verb, resource, *, group="", name="", namespace=NAMESPACE):
    """The server's own answer. A `user` that begins with "moorage" is one of Moorage's ServiceAccounts."""
    resource, _, subresource = resource.partition("/")
    attributes = {"verb": verb, "group": group, "resource": resource, "subresource": subresource}
    spec = {"user": user, "groups": ["system:authenticated"]}
    if user.startswith("moorage"):
        groups = [*spec["groups"], "system:serviceaccounts", f"system:serviceaccounts:{NAMESPACE}"]
        spec = {"user": _ACCOUNT + user, "groups": groups}
    spec["resourceAttributes"] = attributes | {"name": name, "namespace": namespace}
    return api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec})["status"][
        "allowed"
    ]
