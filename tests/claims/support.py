"""Clusters with GPUs, and what a simulation of one has given out."""

import msgspec

from moorage.model.devices import ResourceClaim, ResourceSlice
from moorage.model.pods import Pod
from tests.claims.objects import DRIVER, device_class, slice_of, template
from tests.config.documents import OWN
from tests.rig.device_checks import DeviceChecks
from tests.simulator.support import node

QUOTA = "example.com/gpu"


def gpu_nodes(*devices, cpu=16):
    """Nodes n0, n1 and so on, each with these devices or so many, a class `gpu`, and a template `one`."""
    nodes = (each for i, own in enumerate(devices) for each in (node(f"n{i}", cpu), slice_of(f"n{i}", own)))
    return [*nodes, device_class(), template("one")]


def being(attribute, value):
    """A selector."""
    return f"device.attributes['{DRIVER}'].{attribute} == '{value}'"


def mapped(*mappings, **resources):
    """A Configuration."""
    return OWN | {"resources": {"deviceClassMappings": list(mappings), **resources}}


def devices_by_pod(result):
    """Of the pods that run at the end."""
    running = (each for each in result["pods"] if each["state"] == "Running")
    return {each["name"]: [f"{one['pool']}/{one['device']}" for one in each["devices"]] for each in running}


def checks_of(world):
    return DeviceChecks(*(msgspec.to_builtins(world.store.all(kind)) for kind in (ResourceSlice, ResourceClaim, Pod)))
