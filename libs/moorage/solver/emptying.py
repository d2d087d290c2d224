"""Packs a Backfill queue's small work by time as well as by room.

A large workload waits for whole nodes. A pod beside brief ones may keep their node from emptying, while beside longer
ones it costs nothing. So of the nodes that packing rates highest, a lone pod takes the one that will empty last.
"""

from moorage.placement.placer import BEST_NODES
from moorage.placement.plugins.packing import packed_alone
from moorage.solver.gang import Gang
from moorage.state.outlook import Outlook


def move_to_later_node(gang: Gang, outlook: Outlook) -> None:
    """For a gang that has been placed. A user's preference counts for more, so a pod with any stays where it is."""
    placer, shape = gang.placer, gang.pods[0].flavored if len(gang.pods) == 1 else None
    if not (shape and gang.spares and gang.workload.cluster_queue in placer.cluster.state.backfill_queues):
        return
    program = placer.program(shape)
    if program.demand or not (accelerators := packed_alone(program.profile, shape, program.scores)):
        return
    nodes = [gang.layout[0], *gang.spares]

    def empties_by(node: str) -> float:
        here = placer.cluster.node_occupants.members(node).items()
        using = (id for id, each in here if id not in gang.occupants and any(map(each.requests.get, accelerators)))
        return max(map(outlook.leaves_by, using), default=0.0)

    if (best := max(nodes[:BEST_NODES], key=empties_by)) != nodes[0]:
        gang.pop()
        gang.put(0, best)
        gang.spares = tuple(each for each in nodes if each != best)
