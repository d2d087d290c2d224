"""Objects as people write them."""

QUEUE = "moorage.dev/queue-name"
KUEUES = "kueue.x-k8s.io/queue-name"
PROFILE = "moorage.dev/profile"
STAMP = "moorage.dev/admission"


def pod_spec(**fields):
    container = {"name": "main", "image": "app", "env": [{"name": "KEPT", "value": "yes"}]}
    return {"containers": [container], **fields}


def _object(api_version, kind, name, labels, annotations, spec):
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    return {"apiVersion": api_version, "kind": kind, "metadata": {k: v for k, v in metadata.items() if v}, "spec": spec}


def pod(labels=None, annotations=None, name="work", **spec):
    return _object("v1", "Pod", name, labels, annotations, pod_spec(**spec))


def job(labels=None, annotations=None, name="work", **spec):
    template = {"spec": pod_spec(restartPolicy="Never")}
    return _object("batch/v1", "Job", name, labels, annotations, {"template": template, **spec})


def deployment(labels=None, kind="Deployment"):
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec()}
    return _object(
        "apps/v1", kind, "work", labels, None, {"selector": {"matchLabels": {"app": "web"}}, "template": template}
    )


def cron_job(labels=None):
    spec = {"schedule": "0 * * * *", "jobTemplate": {"spec": job()["spec"]}}
    return _object("batch/v1", "CronJob", "work", labels, None, spec)


def local_queue(name):
    return _object("moorage.dev/v1", "LocalQueue", name, None, None, {"clusterQueue": "shared"})


def cluster_queue(lending=2, **spec):
    flavors = [{"name": "any", "resources": [{"name": "cpu", "nominalQuota": 4, "lendingLimit": lending}]}]
    groups = [{"coveredResources": ["cpu"], "flavors": flavors}]
    return _object(
        "moorage.dev/v1", "ClusterQueue", "shared", None, None, {"resourceGroups": groups, "cohortName": "all", **spec}
    )


def profile(name, **spec):
    return _object("moorage.dev/v1", "PlacementProfile", name, None, None, spec)


def inside(namespace, obj):
    return obj | {"metadata": obj["metadata"] | {"namespace": namespace}}


def crd(group, kind):
    """A stand-in, whose objects have only metadata."""
    plural = f"{kind.lower()}s"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]}
    # A group that ends in .k8s.io needs this.
    approval = {"api-approved.kubernetes.io": "unapproved, for a test"}
    return _object("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{group}", None, approval, spec)
