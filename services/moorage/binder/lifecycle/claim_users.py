"""Which resource claims each placement is for, and whether a write that was made for it can still take devices."""

from collections.abc import Iterator

from moorage.events.decisions import Placement
from moorage.events.devices import EXTENDED, ClaimChoice, ResourceClaim
from moorage.events.facts import Pod
from moorage.kinds.pods import is_over
from moorage.model.devices import DELETE_PROTECTION
from moorage.model.meta import qualified
from moorage.state.fold import State
from moorage.state.table import Grouping, Index


def consumers_of(claim: ResourceClaim) -> dict[str, None]:
    """Their uids."""
    return {each.uid: None for each in claim.reserved_for}


def claim_id(pod: Pod, choice: ClaimChoice) -> str:
    """The id of the resource claim that the pod names, or that was generated for it from a template."""
    return choice.claim or qualified(pod.shape.namespace, pod.generated_claims.get(choice.name, ""))


class ClaimUsers:
    """As of the last `sync`."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._placements = state.placements.follow()
        self._made_for = Grouping(state.resource_claims, lambda claim: claim.owner if claim.made_for else None)
        # By a placement's id, the ids of the resource claims that its pod names. Then the same the other way round.
        self._named: dict[str, list[str]] = {}
        self._naming = Index[str, None]()

    def sync(self) -> None:
        self._made_for.sync()
        uids = self._placements.take()
        for uid in uids if self._named or self._state.resource_claims else ():
            for id in self._named.pop(uid, ()):
                self._naming.discard(id, uid)
            placement = self._state.placements.get(uid)
            for id in (each.claim for each in placement.devices if each.claim) if placement else ():
                self._named.setdefault(uid, []).append(id)
                self._naming.add(id, uid, None)

    def claim_for(self, pod: Pod, choice: ClaimChoice) -> ResourceClaim | None:
        """None if it has gone, or has not been made yet."""
        if choice.name != EXTENDED:
            return self._state.resource_claims.get(claim_id(pod, choice))
        made, namespace = self._made_for.members(pod.id), pod.shape.namespace
        return next((each for each in made if each.made_for == EXTENDED and each.object.namespace == namespace), None)

    def claims_of(self, uid: str) -> Iterator[ResourceClaim]:
        """Those that were made for the pod, and those that its placement names. The pod may have gone."""
        pod = self._state.pods.get(uid)
        # Anybody can write any uid in an owner reference, so it counts only within the pod's own namespace.
        yield from (e for e in self._made_for.members(uid) if pod is None or e.object.namespace == pod.shape.namespace)
        yield from filter(None, map(self._state.resource_claims.get, self._named.get(uid, ())))

    def placements_for(self, claim: ResourceClaim) -> list[Placement]:
        uids = {**self._naming.members(claim.id), claim.owner if claim.made_for else "": None}
        return [each for each in map(self._state.placements.get, uids) if each and each.devices]

    def is_wanted(self, claim: ResourceClaim) -> bool:
        """True if some pod is being bound with it."""
        placements = (each for each in self.placements_for(claim) if not each.withdrawn_at)
        return any(not is_over(self._state.pods.get(each.id)) for each in placements)

    def is_open(self, claim: ResourceClaim) -> bool:
        """True if an allocation that no pod wants any more may still be on its way to it.

        One is sent only to a claim that has the finalizer, and carries its version. To remove the finalizer ends that.
        """
        return claim.devices is None and DELETE_PROTECTION in claim.finalizers and not self.is_wanted(claim)
