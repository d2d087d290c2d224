"""The Placer, through which services find nodes for a pod and check that a node still suits it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from random import Random

from moorage.events.shape import Shape, derive, size_of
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

# How many top-ranked nodes are returned: the best, and others in case the binder finds it taken.
BEST_NODES = 8
# With fewer feasible nodes than this, one draw gives few spares, so spares are drawn twice.
_FEW_NODES = 256
_MAX_PROGRAMS = 256
_MAX_SEEN = 1024
# The caches count entries and not bytes, so what is built for a bulky pod is dropped at the next sync, or sooner if
# there are more than this many. A pod group may have 32 shapes, each with and without its flavor.
_MAX_BULKY_PROGRAMS = 64
# A pod is bulky if it needs more columns than this, or has more bytes.
_USUAL_COLUMNS = 24
_USUAL_BYTES = 8 * 1024

# Returns a scheduler profile with a PlacementProfile's settings applied, or raises BadInput.
Overlay = Callable[[Profile, ProfileSpec], Profile]


class Placer:
    """One service's placement code. Call `cluster.sync()` after State changes and before asking about a pod."""

    def __init__(self, state: State, profiles: Sequence[Profile], seed: int, overlay: Overlay) -> None:
        self.cluster = Cluster(state)
        self.trials = PreemptionCache(self.cluster)
        self.random = Random()
        self._profiles = {profile.name: Plugins(profile) for profile in profiles}
        self._overlay = overlay
        # Keyed by the name of a scheduler profile, then the names of the PlacementProfiles applied to it. The entries
        # are valid for the version of the PlacementProfiles in `_overlaid_for`.
        self._overlaid: dict[tuple[str, ...], Plugins] = {}
        self._overlaid_for = -1
        self._programs: dict[str, Program] = self.cluster.programs
        self._seen: set[str] = set()
        self._version = -1
        self._sweep = kernel.Sweep(0, self.cluster.table.absent), 0
        self.seed(seed)

    def seed(self, seed: int) -> None:
        self.random.seed(seed)
        # Where the next sample of nodes starts. It is random, so that scorers do not all want the same nodes.
        self._cursor = self.random.getrandbits(30)

    @property
    def sweep(self) -> kernel.Sweep:
        """Runs filters and scores. Its buffers have a fixed size, so a larger table needs a new one."""
        table = self.cluster.table
        if self._sweep[1] != len(table.nodes):
            self._sweep = kernel.Sweep(len(table.nodes), table.absent), len(table.nodes)
        return self._sweep[0]

    def unsupported(self, shape: Shape) -> str:
        """Why the pod cannot be placed at all, or "". Call this first: the other methods assume that it is empty."""
        if shape.profile not in self._profiles:
            return f"the watcher knows the profile {shape.profile}, but this service was configured without it"
        return shape.unsupported or self._plugins(shape).problem

    def program(self, shape: Shape, *, cache_if_repeated: bool = False) -> Program:
        """The shape's filters and scores, ready to run. They are cached until the cluster's version changes.

        With `cache_if_repeated`, a program is cached only when its shape comes a second time, because programs that are
        never reused crowd the CPU's cache. One that needs refreshing is cached at once.
        """
        cluster = self.cluster
        cluster.pod_counts.trim()
        if cluster.bulky_programs > _MAX_BULKY_PROGRAMS:
            cluster.bulky_programs = 1
            cluster.drop_programs()
        if self._version != cluster.version:
            self._version = cluster.version
            self._programs.clear()
        program = self._programs.get(shape.key)
        if program is None:
            program = Program(cluster, self._plugins(shape), shape)
            cluster.bulky_programs += _is_bulky(shape)
            if program.lasts and (program.needs_refresh or not cache_if_repeated or self._seen_before(shape)):
                if len(self._programs) > _MAX_PROGRAMS:
                    self._programs.clear()
                self._programs[shape.key] = program
        if program.needs_refresh:
            program.refresh(self.sweep)
        return program

    def best_nodes(self, shape: Shape, *, every_node: bool = False) -> list[str]:
        """Up to eight feasible nodes, best first. The list is empty only if no node at all is feasible.

        `every_node` turns off the profile's sampling.
        """
        return kernel.named(self._best_rows(shape, self.sweep, every_node), self.cluster.table.names)

    def ranked_nodes(self, shape: Shape) -> list[str]:
        """Every feasible node, best first."""
        names, sweep = self.cluster.table.names, self.sweep
        return [names[row] for row in sweep.ranking()] if self._best_rows(shape, sweep, every_node=True) else []

    def best_nodes_with_spares(self, shape: Shape, *, every_node: bool = False) -> list[str]:
        """The best nodes, followed by spares from ever further down the ranking.

        Scorers that pack nodes all want the same few, so the binder may find all of the best ones taken.
        """
        sweep = self.sweep
        rows = self._best_rows(shape, sweep, every_node)
        if len(rows) == BEST_NODES:
            spares = sweep.spares(BEST_NODES, self.random.getrandbits(32))
            if sweep.feasible < _FEW_NODES:
                spares = list(chain(*zip(spares, sweep.spares(BEST_NODES, self.random.getrandbits(32)), strict=True)))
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
        return sweep.best(scores, BEST_NODES, self.random.getrandbits(32))

    def fits(self, shape: Shape, node: str) -> bool:
        program, row = self.program(shape), self.cluster.table.rows.get(node)
        return row is not None and not program.rejection and self.sweep.accepts(program.filters, row)

    def fits_any(self, shape: Shape, nodes: Iterable[str]) -> bool:
        """As `fits`, but the filters are built only once."""
        program, sweep, rows = self.program(shape), self.sweep, map(self.cluster.table.rows.get, nodes)
        return not program.rejection and any(row is not None and sweep.accepts(program.filters, row) for row in rows)

    def has_room(self, shape: Shape, node: str) -> bool:
        """Whether the pod passes the filters that read only this node and its pods.

        Volumes, devices, topology spread, pod affinity, policies and `replicas` are not checked.
        """
        if shape.volume_claims or shape.disks:
            # A program with volumes is built afresh each time, and the binder asks again after each volume's write.
            shape = derive(shape, volume_claims=(), disks=())
        program, row = self.program(shape), self.cluster.table.rows.get(node)
        filters = program.local_filters
        if program.demand:
            filters = [each for each in filters if each is not program.demand.need.filter]
        return row is not None and self.sweep.accepts(filters, row)

    def profile(self, shape: Shape) -> Profile:
        """The pod's scheduler profile, with its PlacementProfiles applied."""
        return self._plugins(shape).profile

    def occupant(self, shape: Shape, node: str) -> Occupant:
        """The pod as an occupant of a node that it fits, with its volumes and its devices chosen.

        It has no devices if they are not free, as when its victims have not been lifted.
        """
        cluster = self.cluster
        binds = shape.volume_claims and "VolumeBinding" in self.profile(shape).filters
        volumes = choose_volumes(cluster, shape, node) if binds else ()
        if (shape.resource_claims or cluster.has_devices) and cluster.wants_devices(shape):
            program = self.program(shape)
            if program.demand:
                devices = cluster.devices.choose(shape, program.demand, cluster.table.rows[node], packs=program.packs)
                return Occupant(node, shape, volumes, devices or ())
        return Occupant(node, shape, volumes)

    def _seen_before(self, shape: Shape) -> bool:
        """Records the shape, and returns whether it had been recorded recently."""
        if shape.key in self._seen:
            return True
        if len(self._seen) == _MAX_SEEN:
            self._seen.clear()
        self._seen.add(shape.key)
        return False

    def _plugins(self, shape: Shape) -> Plugins:
        """The plugins of the pod's scheduler profile, as changed by the PlacementProfiles that apply to the pod."""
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
                # The watcher found this PlacementProfile valid, but against another scheduler profile, or with policies
                # that this service does not have.
                name = each.metadata.name
                return Plugins(profile, problem=f"the PlacementProfile {name!r} does not suit {profile.name}: {error}")
        return Plugins(profile, applied.replica_profile)


def _is_bulky(shape: Shape) -> bool:
    columns = len(shape.peer_terms) + len(shape.spread) + len(shape.ports) + len(shape.volume_claims) + len(shape.disks)
    return columns > _USUAL_COLUMNS or size_of(shape) > _USUAL_BYTES
