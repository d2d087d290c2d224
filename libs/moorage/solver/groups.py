"""A gang's pods in groups that the filters cannot tell apart, and what can be known about them without a search."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce

from msgspec.structs import replace

from moorage.events.shape import Peers, PeerTerm, Shape, Spread, hash_of
from moorage.model.meta import qualified
from moorage.model.names import HOSTNAME
from moorage.placement.index.node_table import Ints
from moorage.placement.index.pod_counts import PodQuery
from moorage.placement.index.resources import request_of
from moorage.placement.kernel import kernel
from moorage.placement.plugins.spread import hard_constraints
from moorage.placement.plugins.volume_binding import NO_SPACE
from moorage.solver.gang import Gang
from moorage.solver.ties import Team, Ties
from moorage.solver.waste import could_hold

# A pod group whose pods each have their own volume has as many groups as pods. After the first pod is placed, the
# bounds look at only so many of them.
_LOOKAHEAD = 8

# A node's values for the topology keys of some affinity terms.
Domain = tuple[str | None, ...]


@dataclass(eq=False)
class Group:
    shape: Shape
    # Its pods' hard constraints that involve other pods, if its profile enforces them.
    affinity: frozenset[PeerTerm]
    anti_affinity: tuple[PeerTerm, ...]
    spreads: tuple[Spread, ...]
    # Groups with the same reach may use the same nodes, room permitting.
    reach: Hashable
    # The positions in the gang of the pods that have no node yet, the next one last.
    waiting: list[int] = field(default_factory=list)
    # The other groups whose pods satisfy its affinity, and are not tied to one domain by the very same terms.
    leaders: list["Group"] = field(default_factory=list)


class Groups:
    def __init__(self, gang: Gang) -> None:
        self._gang = gang
        self._placer = gang.placer
        self._cluster = gang.placer.cluster
        by_shape = {shape.key: self._group(shape) for shape in gang.shapes}
        self._watched = list(dict.fromkeys(peers for group in by_shape.values() for peers in _watched_by(group)))
        self._relations: dict[str, Hashable] = {}
        # The pods of a pod group often differ only in a label that nothing selects, such as their index.
        merged: dict[Hashable, Group] = {}
        by_shape = {key: merged.setdefault(self._likeness(group), group) for key, group in by_shape.items()}
        for position in reversed(gang.order):
            by_shape[gang.pods[position].flavored.key].waiting.append(position)
        self.all = list(dict.fromkeys(by_shape[gang.pods[position].flavored.key] for position in gang.order))
        # Policies and `replicas` may answer anything after each pod, so nothing is known about them.
        self._opaque = any(self._placer.program(group.shape).needs_refresh for group in self.all)
        self._spread = any(group.spreads for group in self.all)
        self._ties = gang.ties
        # The teams whose pods are all alike.
        self._uniform = set[Team]()
        if gang.ties and (self._opaque or self._spread):
            kinds = {team: {by_shape[gang.pods[e].flavored.key] for e in team.workers} for team in gang.ties.teams}
            self._uniform = {team for team, groups in kinds.items() if len(groups) == 1}
            # The pods may pass their filters only if their slices take turns.
            self.all = [part for group in self.all for part in _by_slice(group, gang.ties)]
        for group in (group for group in self.all if group.affinity):
            others = (other for other in self.all if other.affinity != group.affinity)
            group.leaders = [other for other in others if self._satisfies(other, group)]
        self.apart = self._kept_apart()
        # False if placing the groups one after the other, in the order of `all`, can reach every layout.
        self.order_matters = self._opaque or self._spread or any(map(self._has_doubtful_leader, self.all))

    @property
    def waiting(self) -> list[Group]:
        return [group for group in self.all if group.waiting]

    @property
    def evictions_only_help(self) -> bool:
        """False if evicting a pod could make the gang fit worse, as it can if spread or affinity counts that pod."""
        follows = (each.affinity and self._has_peer(each) for each in self.all)
        spreads = (Peers(each.selector, (group.shape.namespace,)) for group in self.all for each in group.spreads)
        counted = (self._cluster.pod_counts.selected(PodQuery((peers,), with_terminating=False)) for peers in spreads)
        return not (self._opaque or any(follows) or any(map(kernel.count, counted)))

    def to_try(self, waiting: list[Group]) -> list[Group]:
        """Those whose next pod a search must try as the next of all. Of slices that are alike, that is only one."""
        if not (self.order_matters and self._ties):
            return waiting if self.order_matters else waiting[:1]
        first: dict[Hashable, Group] = {}
        for group in waiting:
            cells = self._ties.cells[group.waiting[-1]]
            is_slice = cells and cells[-1].layer and cells[-1].team in self._uniform
            look = (
                (cells[-1].team, cells[:-1], self._ties.chosen.get(cells[-1]), len(group.waiting))
                if is_slice
                else group
            )
            first.setdefault(look, group)
        return list(first.values())

    def relation(self, shape: Shape) -> Hashable:
        """All that the gang's filters can see of another pod, apart from its requests. None if that is nothing."""
        if shape.key not in self._relations:
            selected = tuple(self._selects(peers, shape) for peers in self._watched)
            repels = tuple(term for term in shape.peer_terms if term.kind == "antiAffinity")
            related = any(selected) or repels or shape.ports
            self._relations[shape.key] = (selected, repels, shape.ports, shape.terminating) if related else None
        return self._relations[shape.key]

    def topology_keys(self, group: Group) -> list[str]:
        """The keys of the group's own constraints, and of the terms by which other pods keep it away."""
        terms = *group.shape.peer_terms, *self._cluster.pod_counts.terms_selecting(group.shape)
        return [term.key for term in terms if term.kind != "preference"] + [each.key for each in group.spreads]

    def follower(self, group: Group) -> Group | None:
        """The largest group whose domain the next pod of `group` would be the first to choose. It may be the same."""
        followers = (each for each in self.waiting if each.affinity and self._satisfies(group, each))
        return max((e for e in followers if not self._has_peer(e)), key=lambda each: len(each.waiting), default=None)

    def ties_down(self, group: Group, follower: Group) -> bool:
        """Whether all the follower's pods must go to the one domain that the next pod of `group` goes to."""
        return sum(len(leader.waiting) for leader in follower.leaders) == (group in follower.leaders)

    def domain(self, follower: Group, node: str) -> Domain:
        labels = self._cluster.state.nodes[node].labels
        return tuple(labels.get(term.key) for term in follower.affinity)

    def room_by_domain(self, follower: Group) -> Counter[Domain]:
        filters = [each for each in self.lasting_filters(follower) if not isinstance(each, kernel.NoMatchingPod)]
        copies, _ = self._placer.sweep.copies(filters, len(follower.waiting))
        room, names = Counter[Domain](), self._cluster.table.names
        for row in kernel.rows_of(copies):
            room[self.domain(follower, names[row])] += copies[row]
        return room

    def needs_no_choice(self, group: Group) -> bool:
        """Whether every node for the group's next pod leads to the same outcome, once its domain has been chosen.

        That holds for the last group, if at most one constraint spans nodes and counts the group's own pods. Each node
        and each domain then takes a fixed number of pods.
        """
        shape = group.shape
        if self._opaque or self.waiting != [group]:
            return False
        own = [term for term in group.anti_affinity if term.key != HOSTNAME and self._selects(term.peers, shape)]
        demand = self._placer.program(shape).demand
        if demand and (demand.entries or demand.need.joining) and not demand.is_local:
            return False
        return len(own) + len(group.spreads) <= 1 and not self._chooses_a_volume(shape)

    def have_room(self, *, thorough: bool) -> bool:
        """False if the waiting pods certainly do not fit. True says nothing."""
        waiting, sweep, rooms = self.waiting, self._placer.sweep, dict[Group, Ints]()
        for group in waiting if thorough else waiting[:_LOOKAHEAD]:
            program = self._placer.program(group.shape)
            if program.rejection:
                return False
            filters, count = self.lasting_filters(group), len(group.waiting)
            if program.demand and not (self._gang.layout or program.demand.need.could_have(count)):
                return False
            rooms[group], room = sweep.copies(filters, count)
            if room < count:
                return False
            # A pod that is k times as large takes the room of k of this group's pods.
            needed = count + sum(len(each.waiting) * _times(each, group) for each in waiting if each is not group)
            if needed > count and sweep.copies(self._shared_filters(group, filters), needed)[1] < needed:
                return False
        if 1 < len(waiting) == len(rooms) and not self._have_resources(rooms):
            return False
        return all(self._have_domains(key, [g for g in members if g in rooms], rooms) for key, members in self.apart)

    def _have_resources(self, rooms: dict[Group, Ints]) -> bool:
        """Whether the nodes that any of these groups could use have enough of each resource for all of them."""
        sizes = defaultdict[str, Counter[int]](Counter)
        for group in rooms:
            for resource in filter(None, (each.reason.resource for each in self._placer.program(group.shape).filters)):
                sizes[resource][request_of(group.shape, resource)] += len(group.waiting)
        rows, free = kernel.rows_of(reduce(kernel.either, rooms.values())), self._cluster.resources.free
        return all(could_hold(map(partial(free, resource), rows), each) for resource, each in sizes.items())

    def _have_domains(self, key: str, members: list[Group], rooms: dict[Group, Ints]) -> bool:
        """Whether pods that must all be in different domains have that many with room. No `key` means nodes."""
        if (needed := sum(len(group.waiting) for group in members)) < 2:
            return True
        rows = kernel.rows_of(reduce(kernel.either, (rooms[group] for group in members)))
        if not key:
            return len(rows) >= needed
        domains = set(map(self._cluster.table.label(key).ids.__getitem__, rows))
        # Domain 0 is the nodes without the label, to which anti-affinity does not apply.
        return len(domains) >= needed or 0 in domains

    def lasting_filters(self, group: Group) -> list[kernel.Filter]:
        """Those of the group's filters that will go on refusing a node, whichever of the gang's pods are placed."""
        program = self._placer.program(group.shape)
        if program.needs_refresh:
            return program.local_filters
        led = any(leader.waiting for leader in group.leaders)
        passing = (kernel.Skewed, kernel.NoMatchingPod) if led else kernel.Skewed
        return [each for each in program.filters if not isinstance(each, passing) and each.reason is not NO_SPACE]

    def _shared_filters(self, group: Group, lasting: list[kernel.Filter]) -> list[kernel.Filter]:
        """Those that bind every group with the same reach. A larger pod still counts as only one against `pods`."""
        local = self._placer.program(group.shape).local_filters
        shared = [each for each in local if each.reason.hopeless or each.reason.resource not in ("", "pods")]
        return shared + [each for each in lasting if isinstance(each, kernel.NoMatchingPod)]

    def _group(self, shape: Shape) -> Group:
        profile = self._placer.program(shape).profile
        terms = shape.peer_terms if "InterPodAffinity" in profile.filters else ()
        affinity = frozenset(term for term in terms if term.kind == "affinity")
        spreads = hard_constraints(self._cluster, profile, shape) if "PodTopologySpread" in profile.filters else ()
        profiles = shape.profile, self._cluster.profiles.of(shape).names
        return Group(
            shape,
            affinity,
            anti_affinity=tuple(term for term in terms if term.kind == "antiAffinity"),
            # As in kube-scheduler, a constraint with an empty selector counts no pod.
            spreads=tuple(each for each in spreads if each.selector),
            reach=(shape.node_selector, shape.node_affinity.required, shape.tolerations, profiles, affinity),
        )

    def _likeness(self, group: Group) -> Hashable:
        shape = group.shape
        if self._placer.program(shape).needs_refresh:
            return shape.key
        selecting = frozenset(self._cluster.pod_counts.terms_selecting(shape))
        return hash_of(replace(shape, labels={}, key="")), self.relation(shape), selecting, group.reach, group.spreads

    def _kept_apart(self) -> list[tuple[str, list[Group]]]:
        """The sets of groups of which no two pods can share a domain, each with its topology key."""
        apart: dict[Hashable, tuple[str, list[Group]]] = {}
        for group in self.all:
            shape = group.shape
            for term in dict.fromkeys(group.anti_affinity):
                if self._selects(term.peers, shape):
                    apart.setdefault(term, (term.key, []))[1].append(group)
            if shape.ports and "NodePorts" in self._placer.program(shape).profile.filters:
                for port in dict.fromkeys(shape.ports):
                    apart.setdefault(port, ("", []))[1].append(group)
        return list(apart.values())

    def _has_doubtful_leader(self, group: Group) -> bool:
        """A leader goes first, unless it follows others in turn, or the group could also choose a domain by itself."""
        return any(leader.affinity or self._satisfies(group, group) for leader in group.leaders)

    def _has_peer(self, group: Group) -> bool:
        peers = tuple(term.peers for term in group.shape.peer_terms if term.kind == "affinity")
        return bool(kernel.count(self._cluster.pod_counts.selected(PodQuery(peers, with_terminating=True))))

    def _chooses_a_volume(self, shape: Shape) -> bool:
        """Whether the next pod would decide where a volume is, for the pods that share it."""
        state, supply = self._cluster.state, self._cluster.volume_supply
        claims = (state.volume_claims.get(qualified(shape.namespace, use.name)) for use in shape.volume_claims)
        return any(not (each.bound or supply.selected_node(each) or supply.kept_for(each)) for each in claims if each)

    def _satisfies(self, group: Group, follower: Group) -> bool:
        return all(self._selects(term.peers, group.shape) for term in follower.affinity)

    def _selects(self, peers: Peers, shape: Shape) -> bool:
        return self._cluster.pod_counts.includes(peers, shape.namespace, shape.labels)


def _by_slice(group: Group, ties: Ties) -> Iterator[Group]:
    parts: dict[Hashable, list[int]] = {}
    for position in group.waiting:
        parts.setdefault(ties.cells[position], []).append(position)
    for waiting in reversed(parts.values()):
        yield Group(group.shape, group.affinity, group.anti_affinity, group.spreads, group.reach, waiting)


def _watched_by(group: Group) -> Iterator[Peers]:
    yield from (term.peers for term in group.shape.peer_terms if term.kind != "preference")
    yield from (Peers(each.selector, (group.shape.namespace,)) for each in group.spreads)


def _times(larger: Group, group: Group) -> int:
    """How many of the group's pods would fit in what one pod of `larger` takes of the same nodes."""
    if larger.reach != group.reach:
        return 0
    requests = group.shape.requests.items()
    return min((larger.shape.requests.get(resource, 0) // amount for resource, amount in requests), default=0)
