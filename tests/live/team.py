"""A team's view of a cluster with queues: its namespace, its ClusterQueue and LocalQueue, its flavors and its work."""

import json

from tests.live.objects import GPU, manifest, node
from tests.rig.checks import QUEUE_LABEL
from tests.rig.kubelet import Kubelet
from tests.rig.webhook import Impersonating, install_webhook, wait_answering

KUEUES = "kueue.x-k8s.io"
HOLD = "moorage.dev/hold"
STAMP = "moorage.dev/admission"
WAITING = "moorage.dev/waiting"
POOL = "example.com/pool"


def serve(cluster, *teams, configuration=None, **options):
    """Installs the webhook and runs Moorage with it. Returns the processes."""
    configuration = {"webhook": install_webhook(cluster.plane), **(configuration or {})}
    processes = cluster.run(*teams, configuration=configuration, **options)
    wait_answering(cluster.plane)
    return processes


def toleration(pool, effect="NoSchedule"):
    return {"key": POOL, "operator": "Equal", "value": pool, "effect": effect}


def resource_group(quotas, resource="cpu"):
    """`quotas` is by flavor."""
    flavors = [{"name": name, "resources": [{"name": resource, "nominalQuota": n}]} for name, n in quotas.items()]
    return {"resourceGroups": [{"coveredResources": [resource], "flavors": flavors}]}


def pod_spec(cpu=1, gpus=0, **spec):
    resources = {"limits": {GPU: gpus}} if gpus else {"requests": {"cpu": cpu}} if cpu else {}
    return {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none", "resources": resources}], **spec}


def annotation(obj, key):
    return obj["metadata"].get("annotations", {}).get(key, "")


def node_names(pods):
    return sorted(each["spec"].get("nodeName", "") for each in pods)


class Team:
    """Its namespace and both its queues have its name. It is not Moorage, so the webhook checks what it writes."""

    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        self.api = Impersonating(cluster.plane, name)
        self.kubelet = Kubelet(self.api, name)
        self.create(manifest("v1", "Namespace", name))

    def create(self, obj):
        return self.api.create(obj | {"metadata": obj["metadata"] | {"namespace": self.name}})

    def get(self, kind, name=None):
        return self.api.get(kind, name or self.name, self.name)

    def patch(self, kind, name, body):
        return self.api.patch(kind, name, body, self.name)

    def wait(self, condition, what):
        """Kubelets work only while a test waits."""
        return self.cluster.wait(lambda: self.kubelet.step() or condition(), what, pause=0.1)

    def stays(self, observe):
        self.cluster.stays(observe)

    def add_flavor(self, name, effect="NoSchedule", **spec):
        """Only the flavor's own toleration lets a pod on its nodes."""
        spec = {"nodeLabels": {POOL: name}, "tolerations": [toleration(name, effect)], **spec}
        self.create(manifest("moorage.dev/v1", "ResourceFlavor", name, spec=spec))

    def nodes(self, flavor, count, effect="NoSchedule", first=0, **size):
        """Manifests, named FLAVOR-0 and so on."""
        taints = [{"key": POOL, "value": flavor, "effect": effect}]
        return [node(f"{flavor}-{first + i}", labels={POOL: flavor}, taints=taints, **size) for i in range(count)]

    def add_queues(self, quotas, resource="cpu", **spec):
        spec = {"namespaceSelector": {}, **resource_group(quotas, resource), **spec}
        self.create(manifest("moorage.dev/v1", "ClusterQueue", self.name, spec=spec))
        self.create(manifest("moorage.dev/v1", "LocalQueue", self.name, spec={"clusterQueue": self.name}))

    def wait_active(self, reason="Ready", kind="LocalQueue"):
        def reasons():
            return [each["reason"] for each in self.get(kind).get("status", {}).get("conditions", ())]

        self.wait(lambda: reasons() == [reason], f"the {kind}'s Active condition to be {reason}")

    def submit(self, name, pods=2, priority_class=None, group="moorage.dev", **spec):
        """As Kueue's users write a Job: with labels, and neither `suspend` nor `schedulerName`."""
        labels = {f"{group}/queue-name": self.name}
        labels |= {f"{group}/priority-class": priority_class} if priority_class else {}
        job = {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": {"spec": pod_spec(**spec)}}
        return self.create(manifest("batch/v1", "Job", name, labels, spec=job))

    def add_member(self, name, group, size, **spec):
        labels = {QUEUE_LABEL: self.name, "moorage.dev/pod-group-name": group}
        member = manifest("v1", "Pod", name, labels, spec=pod_spec(**spec))
        member["metadata"]["annotations"] = {"moorage.dev/pod-group-total-count": str(size)}
        return self.create(member)

    def pods(self, job=None):
        return self.api.list("Pod", self.name, **({"labelSelector": f"job-name={job}"} if job else {}))

    def template(self, job):
        """Its node selector and tolerations."""
        spec = self.get("Job", job)["spec"]["template"]["spec"]
        return spec.get("nodeSelector", {}), spec.get("tolerations", [])

    def flavors_of(self, job):
        """By resource, from its stamp."""
        return json.loads(annotation(self.get("Job", job), STAMP))["grants"][0]["flavors"]

    def events(self, job, reason):
        selector = f"regarding.kind=Job,regarding.name={job},reason={reason}"
        return self.api.list("events.k8s.io/v1/Event", self.name, fieldSelector=selector)

    def wait_event(self, job, reason, saying=""):
        def matching():
            return [each for each in self.events(job, reason) if saying in each.get("note", "")]

        return self.wait(matching, f"a {reason} Event on Job {job}, saying {saying!r}")[0]

    def wait_waiting(self, job, saying):
        """Until it is suspended, with no stamp, and says why. Returns that."""

        def why():
            now = self.get("Job", job)
            message = annotation(now, WAITING)
            return now["spec"]["suspend"] and not annotation(now, STAMP) and saying in message and message

        return self.wait(why, f"Job {job} to wait, saying {saying!r}")

    def wait_running(self, job):
        """Returns its pods' nodes."""

        def running():
            now, pods = self.get("Job", job), self.pods(job)
            ready = now["status"].get("ready") == len(pods) == now["spec"]["parallelism"]
            return ready and all(each["status"]["phase"] == "Running" for each in pods) and node_names(pods)

        return self.wait(running, f"Job {job} to run")

    def finish(self, job):
        for each in self.pods(job):
            self.kubelet.set_phase(each, "Succeeded")

        def complete():
            return any(each["type"] == "Complete" for each in self.get("Job", job)["status"].get("conditions", ()))

        self.wait(complete, f"Job {job} to be complete")

    def wait_status(self, pending, admitted, usage):
        """Until both queues say so. `usage` is by flavor, and leaves out those with none."""

        def figures(kind):
            status = self.get(kind).get("status", {})
            totals = {each["name"]: str(each["resources"][0]["total"]) for each in status.get("flavorsUsage", ())}
            used = {flavor: total for flavor, total in totals.items() if total != "0"}
            return status.get("pendingWorkloads"), status.get("admittedWorkloads"), used

        expected = pending, admitted, {flavor: str(amount) for flavor, amount in usage.items()}
        for kind in ("ClusterQueue", "LocalQueue"):
            self.wait(lambda kind=kind: figures(kind) == expected, f"the {kind}'s status to be {expected}")
