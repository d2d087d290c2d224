"""Scoring fewer nodes: how many, and in what order they are tried."""

from array import array
from itertools import zip_longest

from moorage.events.facts import Node
from moorage.placement.index.node_table import Ints, NodeTable

_FLOOR = 100


def nodes_to_score(nodes: int, percentage: int) -> int:
    """0 percent adapts: half of a small cluster, down to 5% of a large one."""
    return min(nodes, max(_FLOOR, nodes * (percentage or max(5, 50 - nodes // 125)) // 100))


def zones_in_turn(table: NodeTable) -> Ints:
    """Rows, dealt one from each zone at a time, so that a stretch of them is never all one zone while others last."""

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
