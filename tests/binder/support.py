"""What an operator or a tenant does to a simulated cluster while Moorage runs on it."""

from itertools import count

from msgspec.structs import replace

from moorage.events.admissions import usage_of
from moorage.events.writes import Announce, PatchJob
from moorage.model.cluster import Node
from moorage.model.controllers import Job
from moorage.model.pods import Condition, Pod, Resources
from moorage.simulator.cluster import kubelet
from tests.pipeline.world import manifests_of


def job_named(world, name, namespace="default"):
    return world.store.get(Job, (namespace, name))


def edit_spec(world, kind, key, **fields):
    item = world.store.get(kind, key)
    world.store.update(item, spec=replace(item.spec, **fields))


def annotate(world, item, **annotations):
    changed = item.metadata.annotations | {f"moorage.dev/{key}": value for key, value in annotations.items()}
    world.store.update(item, replace(item.metadata, annotations={k: v for k, v in changed.items() if v is not None}))


def create(world, *manifests):
    made = (each.object for each in manifests_of(manifests))
    return [world.store.create(each) for each in made if each.ref.kind != "Namespace"]


def pods_of(world, prefix, *, terminating=False):
    found = (pod for pod in world.store.all(Pod) if pod.metadata.name.startswith(f"{prefix}-"))
    return [pod for pod in found if bool(pod.metadata.deletion_timestamp) == terminating]


def nodes_of(world, prefix):
    """The nodes of the pods that are not being deleted. One that waits has ""."""
    return sorted(pod.spec.node_name for pod in pods_of(world, prefix))


def delete(world, pod, grace=None):
    kubelet.delete(pod, world.store, world.cluster.agenda, grace)


def set_phase(world, pod, phase):
    world.store.update(pod, status=replace(pod.status, phase=phase))


def set_ready(world, name, status):
    node = world.store.get(Node, ("", name))
    conditions = (Condition("Ready", status),)
    world.store.update(node, spec=replace(node.spec, taints=()), status=replace(node.status, conditions=conditions))


def with_requests(spec, **requests):
    return replace(spec, containers=(replace(spec.containers[0], resources=Resources(requests)),))


def used(world, queue="q", resource="cpu"):
    """Cores, or units of another resource."""
    grants = [grant for each in world.state.admissions.values() if each.cluster_queue == queue for grant in each.grants]
    total = sum(amount for (_, name), amount in usage_of(grants).items() if name == resource)
    return total / 1000 if resource == "cpu" else total


def waiting(world, name, namespace="default"):
    return job_named(world, name, namespace).metadata.annotations.get("moorage.dev/waiting", "")


def events(world, name, reason):
    announced = (each for each in world.writes if isinstance(each, Announce))
    return [each.note for each in announced if (each.regarding.name, each.reason) == (name, reason)]


def starts(world):
    return [write for write in world.writes if isinstance(write, PatchJob) and write.suspend is False]


def inject_sidecar(world, cpu):
    """As another webhook would, so that the pods differ from the template."""
    create = world.store.create

    def with_sidecar(item):
        if isinstance(item, Pod):
            sidecar = replace(item.spec.containers[0], name="sidecar", resources=Resources({"cpu": cpu}))
            item = replace(item, spec=replace(item.spec, containers=(*item.spec.containers, sidecar)))
        return create(item)

    world.store.create = with_sidecar


def make_pods_slowly(world, seconds):
    """The first pod comes at once, and each of the others so long after the one before."""
    create, delays = world.store.create, count(0, seconds)

    def slowly(item):
        if not isinstance(item, Pod) or not (delay := next(delays)):
            return create(item)
        world.cluster.agenda.after(delay, create, item)
        return item

    world.store.create = slowly


def never_leaves(world, *names):
    """Their kubelet is well, but cannot stop them. Returns how to let them go after all."""
    remove, kept = world.store.remove, []
    world.store.remove = lambda item: kept.append(item) if item.metadata.name in names else remove(item)
    return lambda: [remove(item) for item in {each.metadata.name: each for each in kept}.values()]
