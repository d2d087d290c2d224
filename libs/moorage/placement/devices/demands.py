"""Turns a pod's shape into what it asks of devices: the claims that have theirs already, and a Need for the rest."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from moorage.events.devices import EXTENDED, ClaimChoice, DeviceChoice, Option, ResourceClaimUse, Wanted
from moorage.events.shape import Shape
from moorage.model.devices import ADMIN_ACCESS, CLASS_RESOURCE, MAX_CONSUMERS, MAX_DEVICES
from moorage.model.meta import qualified
from moorage.model.selectors import NodeSelector, NodeSelectorTerm, Requirement
from moorage.placement.devices.allocator import Pick
from moorage.placement.devices.asks import Requests
from moorage.placement.devices.holdings import Holding, Holdings, Take
from moorage.placement.devices.inventory import Inventory
from moorage.placement.devices.matching import Matcher, Want, Wants
from moorage.placement.devices.needs import Claim, Need
from moorage.placement.index.node_table import Ints, NodeTable
from moorage.placement.reasons import Rejected
from moorage.state.devices import missing_claim
from moorage.state.fold import State

# Each Need has a few columns. Making one again takes no selector, so the oldest is dropped beyond this many.
_MAX_NEEDS = 512


class Entry(NamedTuple):
    """One of a pod's resource claims. `name` and `claim` are as in a ClaimChoice."""

    name: str
    claim: str
    wanted: Wanted


class Demand(NamedTuple):
    # The claims that are to be allocated, in the order of the Need's.
    entries: list[Entry]
    need: Need
    # The claims that are allocated, or have been chosen for another pod, and the nodes that they leave this one.
    settled: tuple[ClaimChoice, ...]
    limits: list[NodeSelector]
    # Whether it names a claim, so that all this changes as other pods come and go.
    names_a_claim: bool

    @property
    def is_local(self) -> bool:
        """True if whether the pod fits a node depends on that node alone."""
        return not self.names_a_claim and self.need.is_local


class Demands:
    def __init__(
        self,
        state: State,
        table: NodeTable,
        inventory: Inventory,
        holdings: Holdings,
        new_need: Callable[[list[Claim], list[Take], list[Holding]], Need],
        is_open: Callable[[Holding], bool],
    ) -> None:
        self._state, self._table, self._inventory, self._holdings = state, table, inventory, holdings
        self._new_need, self._is_open = new_need, is_open
        self.wants = Wants(inventory)
        # By extended resource: the class that backs it, and a mask of the nodes that list it themselves.
        self.backing: dict[str, str] = {}
        self._listed: dict[str, Ints] = {}
        self._requests: dict[tuple[Wanted, bool], Requests] = {}
        self._needs: dict[Hashable, Need] = {}
        self._needs_of: dict[Wanted, set[Hashable]] = {}
        # A class keeps its own answers, so that pods that come one at a time do not run its selectors again.
        self._of_class: dict[str, Matcher] = {}
        # What has been asked about since the last `forget`.
        self.new: set[Wanted] = set()

    def set_classes(self) -> None:
        """Call it when any DeviceClass has changed."""
        classes = sorted(self._state.device_classes.values(), key=lambda each: (-each.created, each.id), reverse=True)
        self.backing = {each.extended_resource: each.id for each in classes if each.extended_resource}
        self.backing |= {CLASS_RESOURCE + each.id: each.id for each in classes}
        self._listed = {resource: self._table.ints() for resource in self.backing}
        for row in self._table.rows.values():
            self.set_node(row)
        for cache in (self._requests, self._needs, self._needs_of, self._of_class):
            cache.clear()

    def set_node(self, row: int) -> None:
        node = self._table.nodes[row]
        for resource, listed in self._listed.items():
            listed[row] = bool(node and node.allocatable.get(resource))

    def forget(self, unasked: Iterable[Wanted]) -> None:
        for wanted in unasked:
            self._requests.pop((wanted, False), None)
            self._requests.pop((wanted, True), None)
            for key in self._needs_of.pop(wanted, ()):
                self._needs.pop(key, None)
        self.new = set()

    def extended(self, shape: Shape) -> Wanted | None:
        """What the pod asks of DeviceClasses through extended resources, on a node that lists none of them."""
        backing = self.backing
        options = [(Option(name, backing[name], count),) for name, count in shape.requests.items() if name in backing]
        return Wanted(tuple(options)) if options else None

    def entries(self, shape: Shape) -> list[Entry]:
        """The pod's distinct claims. Raises Rejected if one cannot be used."""
        entries: dict[object, Entry] = {}
        for use in shape.resource_claims:
            entry = self._entry(shape.namespace, use)
            entries.setdefault(entry.claim or use, entry)
        extended = self.extended(shape)
        return [*entries.values(), *([Entry(EXTENDED, "", extended)] if extended else [])]

    def of(self, shape: Shape) -> Demand:
        """Raises Rejected if the pod can go on no node."""
        entries, settled, limits, kept = list[Entry](), list[ClaimChoice](), list[NodeSelector](), list[Take]()
        joining = list[Holding]()
        for entry in (every := self.entries(shape)):
            if not (entry.claim and (holding := self._holdings.of_claim(entry.claim))):
                self._check(shape, entry)
                entries.append(entry)
                continue
            if len(holding.occupants) >= MAX_CONSUMERS:
                raise Rejected(f"claim {entry.claim} has {MAX_CONSUMERS} pods already, which is the most", "devices")
            devices, nodes = self.allocation_of(holding)
            settled.append(ClaimChoice(entry.name, devices, entry.claim))
            if self._is_open(holding):
                joining.append(holding)
            elif nodes:
                limits.append(nodes)
            kept += [] if holding.devices else self._holdings.takes_of(devices)
        need = self._new_need(list(map(self.claim, entries)), kept, joining) if kept or joining else self._need(entries)
        for matcher in need.matchers:
            matcher.update()
        return Demand(entries, need, tuple(settled), limits, any(each.claim for each in every))

    def claim(self, entry: Entry) -> Claim:
        """Raises Rejected if a class does not exist."""
        wanted, is_extended = entry.wanted, entry.name == EXTENDED
        if (requests := self._requests.get((wanted, is_extended))) is None:
            requests = [[(each, self.want(each, is_extended)) for each in options] for options in wanted.requests]
            self._requests[wanted, is_extended] = requests
            self.new.add(wanted)
        return Claim(requests, wanted.constraints, bool(entry.claim))

    def want(self, option: Option, is_extended: bool = False) -> Want:
        if (device_class := self._state.device_classes.get(option.device_class)) is None:
            flaw = self._state.flaws.get(f"device-class/{option.device_class}")
            why = f"is not used by Moorage: {flaw.message}" if flaw else "does not exist"
            raise Rejected(f"request {option.name}: device class {option.device_class} {why}", "devices")
        want = self.wants.of(option, device_class, self._listed[option.name] if is_extended else None)
        if not (option.selectors or option.tolerations):
            self._of_class[device_class.id] = want.matcher
        return want

    def allocation_of(self, holding: Holding) -> tuple[tuple[DeviceChoice, ...], NodeSelector | None]:
        """The devices that a claim has or is about to get, and the nodes that can use them."""
        for claim in holding.claims.values():
            return claim.devices or (), claim.nodes
        user = min(holding.users or holding.lingering)
        choice = (holding.users or holding.lingering)[user]
        return choice.devices, self.node_selector(choice, self._holdings.node_of(user))

    def node_selector(self, choice: ClaimChoice, node: str) -> NodeSelector | None:
        stocks = [self._inventory.stocks.get(each.id) for each in choice.devices]
        if any(stock is None or stock.local or stock.device.binds_to_node for stock in stocks):
            return NodeSelector((NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),)),))
        # The API allows a slice or a device only one term.
        terms = [each.reach.nodes.node_selector_terms[0] for each in stocks if each and each.reach.nodes]
        expressions = tuple(dict.fromkeys(each for term in terms for each in term.match_expressions))
        fields = tuple(dict.fromkeys(each for term in terms for each in term.match_fields))
        return NodeSelector((NodeSelectorTerm(expressions, fields),)) if terms else None

    def _entry(self, namespace: str, use: ResourceClaimUse) -> Entry:
        id = qualified(namespace, use.claim) if use.claim else ""
        claim = self._state.resource_claims.get(id)
        if claim and claim.terminating:
            raise Rejected(f'resourceclaim "{use.claim}" is being deleted', "devices")
        if (wanted := claim.wanted if claim else None if id else use.wanted) is None:
            raise Rejected(missing_claim(self._state.flaws.get, namespace, use), "devices")
        return Entry(use.name, id, wanted)

    def _check(self, shape: Shape, entry: Entry) -> None:
        requests = entry.wanted.requests
        least = sum(min(each.count or 1 for each in options) for options in requests)
        if least > MAX_DEVICES and entry.name != EXTENDED:
            raise Rejected(f"{title(entry)}: it asks for {least} devices, and the limit is {MAX_DEVICES}", "devices")
        if any(options[0].admin for options in requests):
            namespace = self._state.namespaces.get(shape.namespace)
            if not (namespace and namespace.labels.get(ADMIN_ACCESS) == "true"):
                problem = f'adminAccess needs the label {ADMIN_ACCESS}: "true" on the namespace {shape.namespace}'
                raise Rejected(f"{title(entry)}: {problem}", "devices")

    def _need(self, entries: list[Entry]) -> Need:
        key = tuple([(each.wanted, bool(each.claim), each.name == EXTENDED) for each in entries])
        if (need := self._needs.get(key)) is None:
            if len(self._needs) == _MAX_NEEDS:
                del self._needs[next(iter(self._needs))]
            need = self._needs[key] = self._new_need(list(map(self.claim, entries)), [], [])
            for entry in entries:
                self._needs_of.setdefault(entry.wanted, set()).add(key)
        return need


def title(entry: Entry) -> str:
    return "extended resources" if entry.name == EXTENDED else f"claim {entry.claim or entry.name}"


def as_choices(entries: list[Entry], picks: list[Pick]) -> list[ClaimChoice]:
    """Extended resources need no claim on a node that lists them all."""
    devices: list[list[DeviceChoice]] = [[] for _ in entries]
    for pick in picks:
        devices[pick.ask].append(pick.choice)
    pairs = zip(entries, devices, strict=True)
    return [ClaimChoice(each.name, tuple(own), each.claim) for each, own in pairs if own or each.name != EXTENDED]
