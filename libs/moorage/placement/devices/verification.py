"""The binder's last look at a placement's devices, before it writes an allocation or binds the pod."""

from collections import Counter
from typing import NamedTuple

from moorage.events.decisions import Placement
from moorage.events.devices import EXTENDED, ClaimChoice, ResourceClaim
from moorage.events.facts import Pod
from moorage.model.devices import MAX_CONSUMERS
from moorage.model.meta import qualified
from moorage.placement.devices.allocator import Pick, keeps
from moorage.placement.devices.demands import Demands, Entry, title
from moorage.placement.devices.holdings import Holding, Holdings, trying
from moorage.placement.devices.inventory import Inventory, Stock
from moorage.placement.index.node_table import NodeTable
from moorage.placement.reasons import Rejected
from moorage.state.fold import State


class Verdict(NamedTuple):
    # Why the placement must be withdrawn.
    problem: str = ""
    # The ids of the claims and the placements that still hold its devices, though their pods are leaving or have gone.
    waits_for: tuple[str, ...] = ()


class Verifier:
    def __init__(
        self,
        state: State,
        table: NodeTable,
        inventory: Inventory,
        holdings: Holdings,
        demands: Demands,
        leaving: set[str],
    ) -> None:
        self._state, self._table, self._inventory = state, table, inventory
        self._holdings, self._demands, self._leaving = holdings, demands, leaving

    def verify(self, placement: Placement) -> Verdict:
        pod, row = self._state.pods.get(placement.id), self._table.rows.get(placement.node)
        if pod is None or row is None:
            return Verdict(f"its {'node' if pod else 'pod'} has gone")
        chosen = {each.name: each for each in placement.devices}
        try:
            for entry in self._demands.entries(pod.shape):
                if problem := self._problem(pod, entry, chosen.pop(entry.name, None), row):
                    return Verdict(f"{title(entry)}: {problem}")
        except Rejected as rejected:
            return Verdict(rejected.reason.text)
        if EXTENDED in chosen:
            return Verdict("no DeviceClass backs its extended resources any more")
        # Whoever else has the devices of a claim that a pod runs with, it is too late to give way.
        own = [each for each in self._holdings.of(pod.id) if not any(map(self._is_bound, each.occupants))]
        firm, passing = self._rivals(own)
        if firm:
            return Verdict(f"its devices have been taken by {', '.join(firm)}")
        if firm is not None:
            return Verdict("its devices no longer have room for it")
        return Verdict(waits_for=passing)

    def awaited(self, slot: str) -> tuple[str, ...]:
        return self._rivals([each for each in self._holdings.of(slot) if not each.claims])[1]

    def _problem(self, pod: Pod, entry: Entry, choice: ClaimChoice | None, row: int) -> str:
        claim = self._claim_of(pod, entry)
        if claim and claim.terminating:
            return "it is being deleted"
        if choice is None and entry.name != EXTENDED:
            return "no devices were chosen for it"
        if claim is None or claim.devices is None:
            return self._unmet(entry, choice or ClaimChoice(EXTENDED, ()), row)
        node = self._state.nodes[self._table.names[row]]
        if claim.nodes and not claim.nodes.accepts(node.id, node.labels):
            return f"it is allocated where the node {node.id} cannot use it"
        others = sum(each.uid != pod.id for each in claim.reserved_for)
        return f"it has {MAX_CONSUMERS} pods already, which is the most" if others >= MAX_CONSUMERS else ""

    def _claim_of(self, pod: Pod, entry: Entry) -> ResourceClaim | None:
        name = pod.extended_claim if entry.name == EXTENDED else pod.generated_claims.get(entry.name, "")
        return self._state.resource_claims.get(entry.claim or qualified(pod.shape.namespace, name))

    def _unmet(self, entry: Entry, choice: ClaimChoice, row: int) -> str:
        """Why the devices are no allocation of the claim as it is now, whether or not they are free."""
        claim, site = self._demands.claim(entry), self._inventory.sites[row]
        requests = [options for options in claim.requests if not options[0][1].is_exempt(row)]
        known = {option.name: (option, want) for options in requests for option, want in options}
        picks: list[Pick] = []
        for device in choice.devices:
            stock, name = self._inventory.stocks.get(device.id), "/".join(device.id)
            if stock is None or row not in stock.reach.rows:
                return f"the node no longer has the device {name}"
            if device.request not in known:
                return f"it no longer has the request {device.request}"
            option, want = known[device.request]
            want.matcher.update()
            amounts = want.amounts(stock)
            if amounts is None or (pick := Pick(0, option, stock, amounts)).choice != device:
                return f"the device {name} no longer suits the request {option.name}"
            for constraint in (each for each in claim.constraints if each.covers(option)):
                if not keeps(constraint, stock, (each.stock for each in picks if constraint.covers(each.option))):
                    return f"its devices no longer keep the constraint on {constraint.attribute}"
            picks.append(pick)
        counts = Counter(each.request for each in choice.devices)
        for options in requests:
            sizes = (
                (each.name, each.count or sum(want.amounts(s) is not None for s in site)) for each, want in options
            )
            if not any(0 < size == counts[name] for name, size in sizes):
                return f"the request {options[0][0].name} now needs other devices"
        return ""

    def _rivals(self, own: list[Holding]) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
        """Who else holds so much of these holdings' devices that they are overdrawn.

        First come those that are staying, or None if there is room beside them, and then those that are passing.
        """
        stocks = [stock for holding in own for stock, _ in holding.taken if stock.is_overdrawn]
        if not stocks:
            return None, ()
        others = dict.fromkeys(each for stock in stocks for each in _holders_near(stock) if each not in own)
        later = [each for each in others if not each.claims and self._is_for_later(each)]
        passing = [each for each in others if each not in later and self._is_passing(each)]
        with trying([take for each in later for take in each.taken], -1):
            if not any(each.is_overdrawn for each in stocks):
                return None, ()
            with trying([take for each in passing for take in each.taken], -1):
                is_clear = not any(each.is_overdrawn for each in stocks)
        staying = [each for each in others if each not in later and each not in passing]
        return None if is_clear else _ids(staying), _ids(passing)

    def _is_bound(self, uid: str) -> bool:
        return (pod := self._state.pods.get(uid)) is not None and bool(pod.node) and not pod.finished

    def _is_for_later(self, holding: Holding) -> bool:
        """True if nothing is written for it yet: it is for vacant slots, or for pods that wait for their victims."""
        state = self._state
        placements = filter(None, map(state.placements.get, holding.users))
        return not holding.lingering and all(any(map(state.occupants.get, each.waits_for)) for each in placements)

    def _is_passing(self, holding: Holding) -> bool:
        claims = holding.claims.values()
        if any(not each.reserved_for or any(one.resource != "pods" for one in each.reserved_for) for each in claims):
            return False
        pods = (self._state.pods.get(uid) for uid in holding.occupants)
        return all(not pod or pod.finished or pod.shape.terminating or self._is_evicted(pod.id) for pod in pods)

    def _is_evicted(self, uid: str) -> bool:
        admission = self._state.admissions.get(self._state.workload_ids.get(uid, ""))
        return uid in self._leaving or bool(admission and admission.evicted)


def _holders_near(stock: Stock) -> list[Holding]:
    """Those of the device, and of the others that draw on a counter of which too much is drawn."""
    short = {each for each in stock.counters if each.left < 0}
    near = (each for each in stock.siblings or (stock,) if each is stock or not short.isdisjoint(each.counters))
    return [holding for each in near for holding in each.holders]


def _ids(holdings: list[Holding]) -> tuple[str, ...]:
    return tuple(sorted({id for each in holdings for id in list(each.claims) or [*each.users, *each.lingering]}))
