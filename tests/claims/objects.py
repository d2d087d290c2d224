"""Manifests of GPUs and of the claims to them, for the simulated and the real API server alike."""

from tests.simulator.support import manifest

API = "resource.k8s.io/v1"
DRIVER = "gpu.example.com"
FINALIZER = "resource.kubernetes.io/delete-protection"


def selecting(*expressions):
    return {"selectors": [{"cel": {"expression": each}} for each in expressions]} if expressions else {}


def device_class(name="gpu", *expressions, **spec):
    return manifest(API, "DeviceClass", name, spec=selecting(f"device.driver == '{DRIVER}'", *expressions) | spec)


def gpu(index, memory="40Gi", *, shared=False, **attributes):
    sharing = {"allowMultipleAllocations": True} if shared else {}
    typed = {name: {"string": value} for name, value in attributes.items()}
    return {"name": f"gpu-{index}", "attributes": typed, "capacity": {"memory": {"value": memory}}, **sharing}


def slice_of(node, devices, *, generation=1, spec=None, **options):
    """One node's whole pool. `devices` is a list, or a number of plain GPUs."""
    devices = [gpu(index) for index in range(devices)] if isinstance(devices, int) else devices
    pool = {"name": node, "generation": generation, "resourceSliceCount": 1}
    spec = {"driver": DRIVER, "pool": pool, "nodeName": node, "devices": devices} | (spec or {})
    return manifest(API, "ResourceSlice", node, spec={key: each for key, each in spec.items() if each}, **options)


def wanting(count=1, *expressions, of="gpu", memory=None):
    """The fields that a request has under `exactly`, and that an alternative has beside its name."""
    size = {"allocationMode": "All"} if count == "All" else {"allocationMode": "ExactCount", "count": count}
    capacity = {"capacity": {"requests": {"memory": memory}}} if memory else {}
    return {"deviceClassName": of, **size, **selecting(*expressions), **capacity}


def asking(*alternatives, **devices):
    """A claim's spec, with one request. Several alternatives are named a, b and so on."""
    if len(alternatives) > 1:
        request = {"firstAvailable": [{"name": chr(97 + index), **each} for index, each in enumerate(alternatives)]}
    else:
        request = {"exactly": alternatives[0] if alternatives else wanting()}
    return {"devices": {"requests": [{"name": "gpu", **request}], **devices}}


def template(name, spec=None, **options):
    return manifest(API, "ResourceClaimTemplate", name, spec={"spec": spec or asking()}, **options)


def claim(name, spec=None, **options):
    return manifest(API, "ResourceClaim", name, spec=spec or asking(), **options)


def allocation(node, *indexes):
    results = [{"request": "gpu", "driver": DRIVER, "pool": node, "device": f"gpu-{index}"} for index in indexes]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    return {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}


def consumer(name, uid):
    return {"resource": "pods", "name": name, "uid": uid}


def making(name):
    """For a pod's spec: a claim of its own, from this template."""
    return {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": name}]}


def using(name):
    """For a pod's spec: the claim of this name."""
    return {"resourceClaims": [{"name": "gpu", "resourceClaimName": name}]}


def mapping(name="example.com/gpu", classes=("gpu",), **sources):
    """An entry of deviceClassMappings. A source is given as capacity="memory" or counter="memory"."""
    everything = {"driver": DRIVER, "deviceSelector": {"cel": {"expression": "true"}}}
    listed = [{kind: {"name": dimension, **everything}} for kind, dimension in sources.items()]
    return {"name": name, "deviceClassNames": list(classes), **({"sources": listed} if listed else {})}
