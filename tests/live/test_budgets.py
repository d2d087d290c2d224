"""A budget on a real API server and real Kafka."""

import pytest

from tests.live.objects import manifest
from tests.live.team import Team, pod_spec, resource_group, serve
from tests.rig.api import ApiError
from tests.rig.checks import QUEUE_LABEL
from tests.rig.webhook import Impersonating, wait_answering

RBAC = "rbac.authorization.k8s.io"
BUDGETS = [{"resource": "cpu", "hours": 1.5, "period": "Month"}]
LARGER = {"spec": {"budgets": [BUDGETS[0] | {"hours": 99}]}}


def submit(team, name):
    labels = {QUEUE_LABEL: team.name, "moorage.dev/max-exec-time-seconds": "3600"}
    team.create(manifest("batch/v1", "Job", name, labels, spec={"template": {"spec": pod_spec(1)}}))


def user(cluster, name, resources):
    """One who may do anything with these resources, by a right that its group has."""
    rules = [{"apiGroups": ["moorage.dev"], "resources": resources, "verbs": ["*"]}]
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    cluster.create(manifest(f"{RBAC}/v1", "ClusterRole", name, rules=rules))
    cluster.create(
        manifest(f"{RBAC}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=[{"kind": "Group", "name": name}])
    )
    return Impersonating(cluster.plane, name, group=name)


def local_queue(name, **spec):
    made = manifest("moorage.dev/v1", "LocalQueue", name, spec={"clusterQueue": "research", **spec})
    return made | {"metadata": made["metadata"] | {"namespace": "research"}}


def budget_of(team):
    return next(iter(team.get("LocalQueue").get("status", {}).get("budgets", ())), {})


def test_a_budget_outlives_the_binder_and_its_local_queue_and_only_an_admin_changes_it(fresh_cluster, on_kafka):
    cluster = fresh_cluster
    cluster.install_crds()
    cluster.plane.start_controllers("job")
    tenant = user(cluster, "tenants", ["localqueues", "localqueues/status"])
    admin = user(cluster, "admins", ["localqueues", "clusterqueues"])
    others = ["watcher", "queue-manager", "flavor-assigner", "scorer", "webhook"]
    _, binder = serve(cluster, others, ["binder"], **on_kafka)
    team = Team(cluster, "research")
    team.add_flavor("owned")
    cluster.create(*team.nodes("owned", 1, cpu=4))
    admin.create(
        manifest(
            "moorage.dev/v1", "ClusterQueue", "research", spec={"namespaceSelector": {}, **resource_group({"owned": 4})}
        )
    )
    with pytest.raises(ApiError, match="only those who may edit ClusterQueue research may set"):
        tenant.create(local_queue("research", budgets=BUDGETS))
    admin.create(local_queue("research", budgets=BUDGETS))

    submit(team, "first")
    team.wait_running("first")
    team.finish("first")
    before = team.wait(lambda: (each := budget_of(team)).get("spent") and not each["committed"] and each, "the refund")
    submit(team, "second")
    team.wait_running("second")

    binder.kill()
    cluster.api.delete("Lease", "moorage-binder", "kube-system")
    for change in LARGER, {"spec": {"budgets": None}}, {"spec": {"budgets": []}}:
        with pytest.raises(ApiError, match=r"may set, change or remove spec\.budgets"):
            tenant.patch("LocalQueue", "research", change, "research")
    with pytest.raises(ApiError, match="research/research has a budget"):
        tenant.create(local_queue("detour"))
    tenant.patch("LocalQueue", "research", {"metadata": {"labels": {"mine": "yes"}}}, "research")
    path, current = "/apis/moorage.dev/v1/namespaces/research/localqueues/research", team.get("LocalQueue")
    assert (
        tenant.request("PUT", f"{path}/status", current | {"spec": current["spec"] | LARGER["spec"], "status": {}})[
            "spec"
        ]["budgets"]
        == BUDGETS
    )
    # Nothing records this change while the binder is down, so a deletion would undo it.
    lower = {"spec": {"budgets": [BUDGETS[0] | {"hours": 1.25}]}}
    admin.patch("LocalQueue", "research", lower, "research")
    with pytest.raises(ApiError, match="has yet to record its budgets"):
        tenant.request("DELETE", path)
    namespace_controller = Impersonating(
        cluster.plane, "system:serviceaccount:kube-system:namespace-controller", "tenants"
    )
    namespace_controller.request("DELETE", f"{path}?dryRun=All")

    binder.start()
    binder.wait_deciding()
    wait_answering(cluster.plane)
    tenant.request("DELETE", path)
    with pytest.raises(ApiError, match="research/research has a budget"):
        tenant.create(local_queue("detour"))
    tenant.create(local_queue("research"))
    submit(team, "third")
    team.wait_waiting("third", f"more than is left; the budget renews at {before['renewsAt']}")
    after = team.wait(lambda: budget_of(team), "the status")
    assert (after["hours"], after["spent"] > before["spent"], 0.9 < after["committed"] < 1) == (1.25, True, True)

    admin.patch("LocalQueue", "research", LARGER, "research")
    team.wait_running("third")
