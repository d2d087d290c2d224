"""Finds nodes for a pod, and checks that a node still suits one."""

from collections.abc import Callable, Sequence
from itertools import chain
from random import Random

from moorage.events.shape import Shape
from moorage.model.errors import BadInput
from moorage.model.profiles import ProfileSpec
from moorage.placement.applied_profiles import Applied
from moorage.placement.kernel import kernel
from moorage.placement.plugins.volume_binding import choose_volumes
from moorage.placement.preemption_cache import PreemptionCache
from moorage.placement.profile import Profile
from moorage.placement.program import Plugins, Program
from moorage.placement.sampling import nodes_to_score, zones_in_turn
from moorage.placement.snapshot import Cluster
from moorage.state.fold import State
from moorage.state.occupancy import Occupant

# The best node, and spares in case the binder finds it taken.
_BEST_NODES = 8
# So short a ranking gives few spares, and is drawn from twice.
_FEW_NODES = 256
_MAX_PROGRAMS = 256
_MAX_SEEN = 1024

# Lays a PlacementProfile over a profile, or raises BadInput.
Overlay = Callable[[Profile, ProfileSpec], Profile]


class Placer:
    def __init__(self, state: State, profiles: Sequence[Profile], seed: int, overlay: Overlay) -> None:
        self.cluster = Cluster(state)
        self.trials = PreemptionCache(self.cluster)
        self.random = Random(seed)
        self._profiles = {profile.name: Plugins(profile) for profile in profiles}
        self._overlay = overlay
        # By the names of a profile and of the PlacementProfiles over it.
        self._overlaid: dict[tuple[str, ...], Plugins] = {}
        self._overlaid_for = -1
        self._programs: dict[str, Program] = {}
        self._seen: set[str] = set()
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
        return shape.unsupported or self._plugins(shape).problem

    def program(self, shape: Shape, *, cache_if_repeated: bool = False) -> Program:
        """`in_passing` keeps it only if the shape comes again. Programs that are never reused crowd the CPU's cache."""
        cluster = self.cluster
        cluster.pod_counts.trim()
        if self._version != cluster.version:
            self._version = cluster.version
            self._programs.clear()
        program = self._programs.get(shape.key)
        if program is None:
            program = Program(cluster, self._plugins(shape), shape)
            # Which volumes a pod would add changes with every other pod that has them.
            has_volumes = shape.volume_claims or shape.disks
            if not has_volumes and (program.needs_refresh or not cache_if_repeated or self._seen_before(shape)):
                if len(self._programs) > _MAX_PROGRAMS:
                    self._programs.clear()
                self._programs[shape.key] = program
        if program.needs_refresh:
            program.refresh(self.sweep)
        return program

    def best_nodes(self, shape: Shape, *, every_node: bool = False) -> list[str]:
        """Feasible nodes, best first. There are none only if no node at all is feasible."""
        return kernel.named(self._best_rows(shape, self.sweep, every_node), self.cluster.table.names)

    def best_nodes_with_spares(self, shape: Shape) -> list[str]:
        """When scorers pack nodes they all want the same few, so those are followed by ever less wanted ones."""
        sweep = self.sweep
        rows = self._best_rows(shape, sweep, every_node=False)
        if len(rows) == _BEST_NODES:
            spares = sweep.spares(_BEST_NODES, self.random.getrandbits(32))
            if sweep.feasible < _FEW_NODES:
                spares = list(chain(*zip(spares, sweep.spares(_BEST_NODES, self.random.getrandbits(32)), strict=True)))
            rows += spares
        return kernel.named(rows, self.cluster.table.names)

    def _best_rows(self, shape: Shape, sweep: kernel.Sweep, every_node: bool) -> list[int]:
        program, table = self.program(shape, cache_if_repeated=True), self.cluster.table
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
        scores = program.scores.values() if sweep.feasible > 1 else ()
        return sweep.best(scores, _BEST_NODES, self.random.getrandbits(32))

    def fits(self, shape: Shape, node: str) -> bool:
        program, row = self.program(shape), self.cluster.table.rows.get(node)
        return row is not None and not program.rejection and self.sweep.accepts(program.filters, row)

    def has_room(self, shape: Shape, node: str) -> bool:
        """Whether the node itself could take the pod, leaving aside volumes and pods elsewhere."""
        program, row = self.program(shape), self.cluster.table.rows.get(node)
        return row is not None and self.sweep.accepts(program.local_filters, row)

    def occupant(self, shape: Shape, node: str) -> Occupant:
        """For a node that fits."""
        binds = shape.volume_claims and "VolumeBinding" in self._plugins(shape).profile.filters
        return Occupant(node, shape, choose_volumes(self.cluster, shape, node) if binds else ())

    def _seen_before(self, shape: Shape) -> bool:
        """Returns whether it was met lately."""
        if shape.key in self._seen:
            return True
        if len(self._seen) == _MAX_SEEN:
            self._seen.clear()
        self._seen.add(shape.key)
        return False

    def _plugins(self, shape: Shape) -> Plugins:
        base, profiles = self._profiles[shape.profile], self.cluster.profiles
        applied = profiles.of(shape)
        if applied.problem:
            return Plugins(base.profile, problem=applied.problem)
        if not applied.profiles:
            return base
        if self._overlaid_for != profiles.version or len(self._overlaid) > _MAX_PROGRAMS:
            self._overlaid_for = profiles.version
            self._overlaid.clear()
        key = shape.profile, *applied.names
        if key not in self._overlaid:
            self._overlaid[key] = self._apply_overlays(applied, base.profile)
        return self._overlaid[key]

    def _apply_overlays(self, applied: Applied, profile: Profile) -> Plugins:
        for each in applied.profiles:
            try:
                profile = self._overlay(profile, each.spec)
            except BadInput as error:
                # The watcher accepted it, but for another scheduler profile, or with policies that are missing here.
                name = each.metadata.name
                return Plugins(profile, problem=f"the PlacementProfile {name!r} does not suit {profile.name}: {error}")
        return Plugins(profile, applied.replica_profile)
