"""What NetworkPolicies would let through. No network plugin runs here, so this follows their documented meaning."""

from typing import NamedTuple

from tests.rig.webhook import NAMESPACE


class Peer(NamedTuple):
    """A pod, or with no `labels`, an address outside the cluster."""

    labels: dict | None = None
    namespace: dict | None = None
    # By name.
    ports: dict | None = None

    @property
    def ours(self):
        return (self.namespace or {}).get("kubernetes.io/metadata.name") == NAMESPACE


def peer_of(template):
    ports = {port["name"]: port["containerPort"] for each in template["spec"]["containers"] for port in each["ports"]}
    return Peer(template["metadata"]["labels"], {"kubernetes.io/metadata.name": NAMESPACE}, ports)


def selects(selector, labels):
    absent = [each["key"] for each in selector.get("matchExpressions", ()) if each["operator"] == "DoesNotExist"]
    assert len(absent) == len(selector.get("matchExpressions", ())), "no other operator is modelled"
    return selector.get("matchLabels", {}).items() <= labels.items() and labels.keys().isdisjoint(absent)


def connects(policies, source, target, port, protocol="TCP"):
    def open_to(rule):
        def covers(entry):
            first = (target.ports or {}).get(entry["port"], -1) if isinstance(entry["port"], str) else entry["port"]
            return entry["protocol"] == protocol and first <= port <= entry.get("endPort", first)

        return "ports" not in rule or any(map(covers, rule["ports"]))

    def passes(own, other, direction, side):
        if not own.ours:
            return True
        specs = [each["spec"] for each in policies if direction in each["spec"]["policyTypes"]]
        specs = [each for each in specs if selects(each["podSelector"], own.labels)]
        rules = [rule for each in specs for rule in each.get(direction.lower(), ()) if open_to(rule)]
        return not specs or any(side not in rule or any(_names(each, other) for each in rule[side]) for rule in rules)

    return passes(source, target, "Egress", "to") and passes(target, source, "Ingress", "from")


def _names(entry, peer):
    if peer.labels is None:
        return False
    there = selects(entry["namespaceSelector"], peer.namespace) if "namespaceSelector" in entry else peer.ours
    return there and selects(entry.get("podSelector", {}), peer.labels)
