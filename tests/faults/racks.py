"""Gives a seed's flavors a topology, and has its gangs ask for one zone, or for slices on one host."""

from tests.oracle.model import HOSTNAME, ZONE
from tests.topology.support import asking, topology

_REQUESTS = (asking(ZONE), asking(ZONE), asking(ZONE, HOSTNAME), asking(preferred=ZONE), {})
_SLICED = (asking(slices=[(HOSTNAME, 2)]), asking(ZONE, slices=[(HOSTNAME, 2)]), asking(slices=[(ZONE, 2)]))


def add_topology(objects, random):
    """A zone then has two nodes of each flavor, so that a gang has a choice within it and between zones."""
    items = [item for each in objects for item in (each if isinstance(each, list) else [each])]
    of_groups = {}
    for item in items:
        metadata, spec = item["metadata"], item.get("spec", {})
        if item["kind"] == "Node":
            metadata["labels"][ZONE] = f"z{int(metadata['name'][1:]) // 4}"
        elif item["kind"] == "ResourceFlavor":
            spec["topologyName"] = "net"
        elif item["kind"] == "Job":
            request = random.choice(_REQUESTS + _SLICED * (spec["parallelism"] > 1))
            spec["template"].setdefault("metadata", {}).setdefault("annotations", {}).update(request)
            if random.random() < 0.6:
                spec["completionMode"] = "Indexed"
        elif group := metadata.get("labels", {}).get("moorage.dev/pod-group-name"):
            request = of_groups.setdefault(group, random.choice(_REQUESTS))
            metadata["annotations"] = metadata["annotations"] | request
    objects.append(topology(levels=[ZONE, HOSTNAME]))
