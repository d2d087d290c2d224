"""Work that needs every right that the binder has to resource claims, on a server with `DEVICE_FEATURES`."""

from tests.claims import objects as claims
from tests.live.objects import GPU, node, pod


def play(cluster):
    cluster.create(claims.device_class(extendedResourceName=GPU), claims.slice_of("gpus", 2), node("gpus", 8))
    # These parameters are stored with spaces, so this claim can be changed only by reading and updating it.
    config = [{"opaque": {"driver": claims.DRIVER, "parameters": {"a": 1}}}]
    allocation = claims.allocation("gpus", 0)
    allocation["devices"]["config"] = [{"source": "FromClaim", **config[0]}]
    made, _ = cluster.create(claims.claim("spaced", claims.asking(config=config)), claims.claim("plain"))
    path = f"/apis/{claims.API}/namespaces/default/resourceclaims/spaced/status"
    cluster.api.request("PUT", path, made | {"status": {"allocation": allocation}})
    cluster.create(pod("sharing", **claims.using("spaced")))
    cluster.wait_bound("sharing")

    cluster.create(pod("extended", containers=[{"name": "main", "image": "none", "resources": {"limits": {GPU: 1}}}]))
    cluster.wait_bound("extended")
    ended = cluster.api.patch("Pod", "extended", {"status": {"phase": "Succeeded"}}, subresource="status")
    name = ended["status"]["extendedResourceClaimStatus"]["resourceClaimName"]
    cluster.wait(lambda: "deletionTimestamp" in cluster.api.get("ResourceClaim", name)["metadata"], "its deletion")

    cluster.create(claims.slice_of("more", 2), node("more", 8), claims.claim("new", claims.asking(config=config)))
    for each in ("plain", "new"):
        cluster.create(pod(each, **claims.using(each)))
        cluster.wait_bound(each)
    for name in ("gpus", "more"):
        cluster.api.patch("Node", name, {"spec": {"unschedulable": True}})
