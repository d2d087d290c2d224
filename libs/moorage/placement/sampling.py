"""`percentageOfNodesToScore`: how many feasible nodes to look for, and in what order to look."""

from array import array
from itertools import zip_longest

from moorage.events.facts import Node
from moorage.placement.index.node_table import Ints, NodeTable

_FLOOR = 100


def nodes_to_score(nodes: int, percentage: int) -> int:
    """kube-scheduler's formula. A percentage of 0 means half of a small cluster, falling to 5% of a large one."""
    return min(nodes, max(_FLOOR, nodes * (percentage or max(5, 50 - nodes // 125)) // 100))


def zones_in_turn(table: NodeTable) -> Ints:
    """The rows of all nodes, taking one from each zone in turn, so that a sample is spread over the zones."""

    def deal() -> Ints:
        zones: dict[tuple[str, str], list[int]] = {}
        for row, node in enumerate(table.nodes):
            if node:
                zones.setdefault((_topology(node, "region"), _topology(node, "zone")), []).append(row)
        return array("i", [row for turn in zip_longest(*zones.values()) for row in turn if row is not None])

    return table.remember("zones in turn", deal)


def _topology(node: Node, level: str) -> str:
    labels = node.labels
    return labels.get(f"failure-domain.beta.kubernetes.io/{level}", labels.get(f"topology.kubernetes.io/{level}", ""))
