"""A Deployment shaped like an OpenFaaS function, through the real controllers, the webhook, Kafka and two scorers."""

from collections import Counter
from pathlib import Path

import yaml

from tests.live.objects import node, pod
from tests.rig.api import ApiError
from tests.rig.moorage import SERVICES
from tests.rig.webhook import install_webhook

EXAMPLE = Path(__file__).parents[2] / "examples" / "function-placement.yaml"


def test_replicas_fill_their_targets_are_refilled_and_follow_the_metric(fresh_cluster, on_kafka):
    cluster, api = fresh_cluster, fresh_cluster.api
    profile, function, *nodes = yaml.safe_load_all(EXAMPLE.read_text())
    cluster.install_crds()
    cluster.plane.start_controllers("deployment", "replicaset")
    configuration = {"webhook": install_webhook(cluster.plane)}
    cluster.run([*SERVICES, "webhook"], ["scorer"], configuration=configuration, **on_kafka)
    # The nodes are on the log before any profile wants their annotation.
    cluster.add_nodes(*nodes)

    def accepted(manifest, path):
        try:
            return api.request("POST", path, manifest)
        except ApiError:
            return None

    cluster.wait(lambda: accepted(profile, "/apis/moorage.dev/v1/placementprofiles"), "the profile to be accepted")
    probe = pod("probe", schedulerName="default-scheduler")
    probe["metadata"]["annotations"] = function["spec"]["template"]["metadata"]["annotations"]

    def applied():
        made = accepted(probe, "/api/v1/namespaces/default/pods?dryRun=All")
        return made and made["spec"]["schedulerName"] == "moorage"

    cluster.wait(applied, "the webhook to apply the profile")

    def replicas():
        return api.list("Pod", labelSelector="faas_function=resize")

    def placed(count):
        def bound():
            staying = [each for each in replicas() if "deletionTimestamp" not in each["metadata"]]
            names = [each["spec"].get("nodeName") for each in staying]
            return len(names) == count and all(names) and names

        names = cluster.wait(bound, f"{count} replicas to be bound")
        return Counter("pi4" if name.startswith("pi4") else name for name in names)

    cluster.create(function)
    assert placed(7) == {"pi5-a": 2, "pi4": 3, "nuc-b": 2}

    first = {each["spec"]["nodeName"][:3]: each["metadata"]["name"] for each in replicas()}
    api.delete("Pod", first["pi4"])
    assert placed(7) == {"pi5-a": 2, "pi4": 3, "nuc-b": 2}
    # With no kubelet, this one stays on its node, terminating.
    api.request("DELETE", f"/api/v1/namespaces/default/pods/{first['pi5']}")
    assert placed(7) == {"pi5-a": 2, "pi4": 3, "nuc-b": 2}
    assert len(replicas()) == 8

    api.patch("Node", "nuc-b", {"metadata": {"annotations": {"example.com/perf": "20"}}})
    # Nodes are watched in order, so once this one is known the new number is too.
    cluster.add_nodes(node("later", unschedulable=True))
    api.patch("Deployment", "resize", {"spec": {"replicas": 8}})
    assert placed(8) == {"pi5-a": 2, "pi4": 3, "nuc-b": 2, "nuc-a": 1}
