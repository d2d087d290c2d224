"""Finds nodes for a pod, and checks that a node still suits one."""

from collections.abc import Sequence
from random import Random

from moorage.events.shape import Shape
from moorage.placement.cluster import Cluster
from moorage.placement.kernel import kernel
from moorage.placement.plugins.binding import choose_volumes
from moorage.placement.profile import Profile
from moorage.placement.program import Plugins, Program
from moorage.placement.tree import nodes_to_score, zones_in_turn
from moorage.state.fold import State
from moorage.state.seats import Seat

# The best node, and spares in case the binder finds it taken.
OFFERED = 8
_MAX_PROGRAMS = 256


class Placer:
    def __init__(self, state: State, profiles: Sequence[Profile], seed: int) -> None:
        self.cluster = Cluster(state)
        self.random = Random(seed)
        self._profiles = {profile.name: Plugins(profile) for profile in profiles}
        self._programs: dict[str, Program] = {}
        self._version = -1
        self._sweep = kernel.Sweep(0, self.cluster.table.absent), 0
        # Where the next sample starts. Scorers differ, so that they do not all want the same nodes.
        self._cursor = self.random.getrandbits(30)

    @property
    def sweep(self) -> kernel.Sweep:
        table = self.cluster.table
        if self._sweep[1] != len(table.nodes):
            self._sweep = kernel.Sweep(len(table.nodes), table.absent), len(table.nodes)
        return self._sweep[0]

    def unsupported(self, shape: Shape) -> str:
        """Why the pod cannot be judged at all, if so. Ask before anything else."""
        if shape.profile not in self._profiles:
            return f"the watcher knows the profile {shape.profile}, but this service was configured without it"
        return shape.unsupported

    def program(self, shape: Shape) -> Program:
        cluster = self.cluster
        cluster.census.trim()
        if self._version != cluster.version or len(self._programs) > _MAX_PROGRAMS:
            self._version = cluster.version
            self._programs.clear()
        program = self._programs.get(shape.digest)
        if program is None:
            program = Program(cluster, self._profiles[shape.profile], shape)
            # Which volumes a pod would add changes with every other pod that has them.
            if not (shape.claims or shape.disks):
                self._programs[shape.digest] = program
        return program

    def offer(self, shape: Shape, *, every_node: bool = False) -> list[str]:
        """Feasible nodes, best first. There are none only if no node at all is feasible."""
        program, table, sweep = self.program(shape), self.cluster.table, self.sweep
        if program.rejection:
            return []
        nodes, percentage = len(table.rows), program.profile.percentage_of_nodes_to_score
        wanted = nodes if every_node or percentage == 100 else nodes_to_score(nodes, percentage)
        if wanted == nodes:
            sweep.narrow(program.filters)
        else:
            sweep.narrow_to_sample(program.filters, zones_in_turn(table), self._cursor % nodes, wanted)
            self._cursor += sweep.examined
        if not sweep.feasible:
            return []
        scores = list(program.scores.values()) if sweep.feasible > 1 else []
        return [table.names[row] for row in sweep.best(scores, OFFERED, self.random.getrandbits(32))]

    def fits(self, shape: Shape, node: str) -> bool:
        program, row = self.program(shape), self.cluster.table.rows.get(node)
        return row is not None and not program.rejection and self.sweep.accepts(program.filters, row)

    def has_room(self, shape: Shape, node: str) -> bool:
        """Whether the node itself could take the pod, leaving aside volumes and pods elsewhere."""
        program, row = self.program(shape), self.cluster.table.rows.get(node)
        return row is not None and self.sweep.accepts(program.local_filters, row)

    def seat(self, shape: Shape, node: str) -> Seat:
        """For a node that fits."""
        binds = shape.claims and "VolumeBinding" in self._profiles[shape.profile].profile.filters
        return Seat(node, shape, choose_volumes(self.cluster, shape, node) if binds else ())
