"""Volume claims that wait for their first consumer."""

from collections import Counter

from tests.simulator.support import by_name, claim, mounting, node, pod, simulate, storage_class, volume

LOCAL = storage_class("local", provisioner="kubernetes.io/no-provisioner", wait=True)


def local_volume(name, on, size="1Gi"):
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [on]}]}
    return volume(name, "local", size, spec={"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})


def test_pods_that_arrive_together_never_get_the_same_volume():
    pods = [[claim(f"c{i}", "local"), pod(f"p{i}", spec=mounting(f"c{i}"))] for i in range(4)]
    volumes = local_volume("v1", "a"), local_volume("v2", "a"), local_volume("v3", "b")
    result = simulate(node("a"), node("b"), node("c"), LOCAL, *volumes, *pods)
    assert Counter(each["node"] for each in result["pods"]) == {"a": 2, "b": 1, None: 1}
    assert "3 node(s) didn't find available persistent volumes to bind" in by_name(result["pods"])["p3"]["message"]


def test_a_pod_with_two_volume_claims_needs_a_node_with_a_volume_for_each():
    volumes = local_volume("only", "a", "9Gi"), local_volume("small", "b"), local_volume("large", "b", "9Gi")
    claims = claim("logs", "local"), claim("data", "local", "5Gi")
    result = simulate(node("a", 64), node("b"), LOCAL, *volumes, *claims, pod("p", spec=mounting("data", "logs")))
    assert result["pods"][0]["node"] == "b"


def test_pods_that_share_a_new_volume_claim_go_where_its_volume_is_made():
    nodes = [node(f"n{i}", zone=f"z{i}") for i in range(3)]
    result = simulate(nodes, storage_class("s", wait=True), claim("c", "s"), pod("p", spec=mounting("c"), copies=3))
    assert [each["state"] for each in result["pods"]] == ["Running"] * 3
    assert len({each["node"] for each in result["pods"]}) == 1
