"""Pods that are past a limit or just within it, and objects as a newer or a laxer API server would send them."""

import json

from moorage.kube.reading import decode_page
from moorage.rules.known_kinds import KINDS

HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
# Kafka's default for a message, less room for its key and headers.
RECORD_BYTES = 1_000_000


def container(name="main", requests=None, **fields):
    """It requests one CPU, and `requests`."""
    requests = requests or {}
    return {
        "name": name,
        "image": "app",
        "resources": {"requests": {"cpu": "1"} | requests, "limits": requests},
    } | fields


def made_up(count, stem="r"):
    return {f"example.com/{stem}{n}": "1" for n in range(count)}


def repelling(count, stem="k", key=None, **fields):
    """Required anti-affinity terms that are all different, and each select every pod."""
    terms = [
        {
            "topologyKey": key or f"{stem}{n}",
            "labelSelector": {"matchExpressions": [{"key": f"{stem}{n}", "operator": "DoesNotExist"}]},
        }
        | fields
        for n in range(count)
    ]
    return {"affinity": {"podAntiAffinity": {REQUIRED: terms}}}


def host_ports(numbers):
    return {"containers": [container(ports=[{"containerPort": n, "hostPort": n} for n in numbers])]}


def _spread(count):
    each = {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}
    return {"topologySpreadConstraints": [each | {"topologyKey": f"k{n}"} for n in range(count)]}


def _node_terms(count):
    terms = [{"matchExpressions": [{"key": f"k{n}", "operator": "DoesNotExist"}]} for n in range(count)]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


def _disks(count):
    return {"volumes": [{"name": f"v{n}", "iscsi": {"iqn": f"iqn.{n}", "lun": 0}} for n in range(count)]}


def _containers(count):
    return {"containers": [container(), *({"name": f"c{n}", "image": "app"} for n in range(count - 1))]}


# By what is counted: its limit, and the PodSpec fields of a pod that has a given number of it.
LIMITS = {
    "containers": (256, _containers),
    "resources": (64, lambda count: {"containers": [container(requests=made_up(count - 1))]}),
    "tolerations": (256, lambda count: {"tolerations": [{"key": f"k{n}"} for n in range(count)]}),
    "host ports": (256, lambda count: host_ports(range(1, count + 1))),
    "volume claims and disks": (256, _disks),
    "topology spread constraints": (32, _spread),
    "pod affinity and anti-affinity terms": (100, repelling),
    "pod affinity and anti-affinity terms about other namespaces": (20, lambda n: repelling(n, namespaceSelector={})),
    "requirements in all its selectors": (1000, _node_terms),
}


def observed(document):
    """What a list of its kind gives the watcher. Its uid is its name."""
    kind, given = KINDS[document["kind"]], document["metadata"]
    metadata = {"uid": given["name"], "generation": 1, "namespace": "default" if kind.namespaced else ""} | given
    body = json.dumps({"metadata": {}, "items": [document | {"metadata": metadata}]})
    return decode_page(kind, body.encode()).objects[0]
