"""A case as Kubernetes objects. Running workloads are Jobs with stamps, so Moorage adopts them where they are."""

import json
from datetime import UTC, datetime, timedelta
from math import inf

from tests.oracle.model import GPU
from tests.simulator import support

PENDING = "new"
_UNITS = {GPU: 1, "cpu": 1000, "memory": 2**30}
# A case's times are in minutes from here, and the simulation starts at the last of them.
_EPOCH, _LAST_MINUTE = datetime(2024, 1, 1, tzinfo=UTC), 10
_PROTECTION = {"victimOrder": {"name": "MinimumRuntime", "args": {"duration": "1h"}}}


def objects(case):
    cluster = case.cluster
    made = [_node(name, node) for name, node in cluster.nodes.items()]
    made += [support.flavor(name, nodeLabels=labels) for name, labels in cluster.flavors.items()]
    made += [support.priority_class(f"p{value}", value) for value in range(5)]
    for name, tenant in cluster.tenants.items():
        made += _queue(case, name, tenant) if tenant.groups else [_cohort(name, tenant)]
    for running in cluster.running:
        made += _running_job(running) if running.queue else [_pod(running.name, *running.pods[0])]
    return made + _pending(case)


def configuration(case):
    documents = []
    if strategies := case.cluster.strategies:
        fair = {"preemptionStrategies": list(strategies)}
        documents.append({"apiVersion": "moorage.dev/v1", "kind": "Configuration", "fairSharing": fair})
    if case.kube_scheduler_profile:
        documents.append({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"})
    return documents


def _created(minute):
    return {"creationTimestamp": f"{_EPOCH + timedelta(minutes=minute):%Y-%m-%dT%H:%M:%SZ}"}


def _quantity(resource, amount):
    return f"{amount}Gi" if resource == "memory" else amount


def _amounts(amounts):
    return {"cpu": amounts["cpu"], "memory": _quantity("memory", amounts["memory"]), "gpus": amounts.get(GPU)}


def _node(name, node):
    spec = None if node.schedulable else {"unschedulable": True}
    return support.node(name, **_amounts(node.allocatable), labels=node.labels, spec=spec, meta=_created(_LAST_MINUTE))


def _resource_groups(tenant, groups):
    def stated(flavor, resource):
        quota = tenant.quotas.get((flavor, resource), (0,))
        fields = zip(("nominalQuota", "borrowingLimit", "lendingLimit"), quota, strict=False)
        return {name: _quantity(resource, amount) for name, amount in fields if amount != inf}

    return [
        support.resource_group({flavor: {each: stated(flavor, each) for each in resources} for flavor in flavors})
        for resources, flavors in groups
    ]


def _cohort(name, tenant):
    resources, flavors = (sorted({key[part] for key in tenant.quotas}) for part in (1, 0))
    groups = _resource_groups(tenant, [(resources, flavors)] if flavors else [])
    made = support.cohort(name, parent=tenant.parent or None, fairSharing={"weight": tenant.weight})
    made["spec"]["resourceGroups"] = groups
    return made


def _queue(case, name, tenant):
    preemption = {"withinClusterQueue": tenant.within, "reclaimWithinCohort": tenant.reclaim}
    if (threshold := tenant.borrow_threshold) is not None:
        limit = {} if threshold == inf else {"maxPriorityThreshold": threshold}
        preemption["borrowWithinCohort"] = {"policy": "LowerPriority", **limit}
    spec = {
        "namespaceSelector": {},
        "resourceGroups": _resource_groups(tenant, tenant.groups),
        "preemption": preemption,
        "flavorFungibility": case.fungibility,
        "fairSharing": {"weight": tenant.weight},
        "stopPolicy": "Hold" if tenant.stopped else "None",
    }
    if tenant.parent:
        spec["cohortName"] = tenant.parent
    if any(each.protected and each.queue == name for each in case.cluster.running):
        spec["policies"] = _PROTECTION
    return [
        support.manifest("moorage.dev/v1", "ClusterQueue", name, spec=spec),
        support.manifest("moorage.dev/v1", "LocalQueue", name, spec={"clusterQueue": name}),
    ]


def _term(term):
    expressions = [{"key": key, "operator": "In", "values": list(values)} for key, values in term.selector.items()]
    return {"topologyKey": term.key, "labelSelector": {"matchExpressions": expressions}}


def _pod_spec(shape):
    affinity = {
        name: {"requiredDuringSchedulingIgnoredDuringExecution": list(map(_term, terms))}
        for name, terms in [("podAffinity", shape.affinity), ("podAntiAffinity", shape.anti_affinity)]
        if terms
    }
    spread = [_term(each) | {"maxSkew": each.max_skew, "whenUnsatisfiable": "DoNotSchedule"} for each in shape.spread]
    spec = support.pod_spec(
        **_amounts(shape.requests),
        schedulerName="moorage",
        priority=shape.priority,
        preemptionPolicy=None if shape.preempts else "Never",
        nodeSelector={key: value for key, (value,) in shape.node_selector.items()} or None,
        affinity=affinity or None,
        topologySpreadConstraints=spread or None,
    )
    if shape.ports:
        spec["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port} for port in shape.ports]
    return spec


def _pod(name, shape, node, meta=None):
    meta = {"uid": f"uid-{name}"} | _created(0) | (meta or {})
    return support.pod(
        name, on=node, spec=_pod_spec(shape), labels=shape.labels, meta=meta, status={"phase": "Running"}
    )


def _job(name, workload, shape, count, meta, **options):
    meta = meta | _created(workload.queued_at)
    options |= {"template": _pod_spec(shape), "priority_class": f"p{workload.priority}", "meta": meta}
    made = support.job(name, workload.queue, count, **options)
    made["spec"]["template"]["metadata"] = {"labels": shape.labels}
    return made


def _running_job(running):
    name, shape, count = running.name, running.pods[0][0], len(running.pods)
    grant = {
        "role": "main",
        "count": count,
        "flavors": {resource: flavor for flavor, resource in running.usage},
        "charge": {resource: amount * _UNITS[resource] for resource, amount in shape.requests.items()},
        "nodeLabels": {key: value for key, (value,) in shape.node_selector.items()},
    }
    # Only work that was admitted within the hour is protected.
    admitted = _EPOCH + timedelta(minutes=running.queued_at, days=0 if running.protected else -1)
    stamp = {"uid": f"uid-{name}", "attempt": 0, "clusterQueue": running.queue, "at": admitted.timestamp()}
    stamp |= {"grants": [grant], "restore": {"parallelism": count}}
    meta = {"uid": stamp["uid"], "annotations": {"moorage.dev/admission": json.dumps(stamp)}}
    owner = support.owned_by("Job", name)
    pods = [_pod(f"{name}-{index}", shape, node, owner) for index, (_, node) in enumerate(running.pods)]
    return [_job(name, running, shape, count, meta), *pods]


def _pending(case):
    pending = case.pending
    if case.is_job:
        return [_job(PENDING, pending, pending.shapes[0], pending.counts[0], {}, min_pods=pending.min_count)]
    pods = []
    for shape, count in zip(pending.shapes, pending.counts, strict=True):
        pods += support.pod_group(
            PENDING,
            pending.queue,
            count,
            size=sum(pending.counts),
            first=len(pods),
            priority_class=f"p{pending.priority}",
            spec=_pod_spec(shape),
            labels=shape.labels,
            meta=_created(pending.queued_at),
        )
    # The leader is not always the first to be made.
    return pods[::-1] if pending.priority % 2 else pods
