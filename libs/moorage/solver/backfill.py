"""What a refusal says of reservations, and which changes to them could help it."""

from math import ceil, inf

from msgspec.structs import replace

from moorage.events.audit import moment
from moorage.events.decisions import MAX_MESSAGE, Help, Refusal
from moorage.events.reservations import Reservation
from moorage.model.duration import format_duration
from moorage.placement.diagnosis import counted_by
from moorage.placement.placer import Placer
from moorage.quota.flavors.reasons import HAS_RESERVATION, ROOM_IS_RESERVED
from moorage.solver.reserved_room import ReservedRoom
from moorage.solver.reserving import rest_ahead
from moorage.solver.solution import Solution
from moorage.state.fold import State
from moorage.state.pending_workload import PendingWorkload

_ANY_ROOM: tuple[Help, ...] = ("nodes", "profiles", "queues", "reservations", "room", "storage")


def held_back(
    placer: Placer, room: ReservedRoom, workload: PendingWorkload, found: Solution, judged_at: int
) -> Refusal:
    """For a workload that could start by `found`, if nothing were reserved."""
    shape, own = workload.shape, placer.cluster.state.reservations.get(workload.id)
    helped_by = _ANY_ROOM + (("quota",) if workload.queued else ())
    helped_by += ("devices",) if any(placer.cluster.wants_devices(each.shape) for each in workload.pod_sets) else ()
    by_labels = any(each.shape.peer_terms or each.shape.spread for each in workload.pod_sets)
    is_repelled = any(slots.shape.peer_terms for each in room.reservations for slots in each.slots)
    backed = placer.cluster.resources.backed
    is_simple = len(workload.pod_sets) == 1 and not found.evicted
    return Refusal(
        id=workload.key_for_nodes(by_labels=by_labels or is_repelled) if workload.queued else workload.class_key,
        judged_at=judged_at,
        reason="WaitingForQuota" if workload.queued else "Unschedulable",
        message=why_held_back(room, workload, found),
        helped_by=(*helped_by, "peers") if by_labels else helped_by,
        needs=tuple(each for each in shape.requests.items() if each[1] and each[0] not in backed) if is_simple else (),
        watches=((),) if by_labels else (),
        cluster_queue=workload.cluster_queue,
        counted=counted_by(placer.program(shape)) if len(workload.pod_sets) == 1 else (),
        held_back_at=room.now,
        # A holder gives way to younger reservations only until its own time.
        retry_at=own.at if own and own.time > room.now else None,
    )


def why_held_back(room: ReservedRoom, workload: PendingWorkload, found: Solution) -> str:
    """It is written on a tenant's objects, so it names the queue and not the holder."""
    reservation = room.broken_by(workload, found) or room.binding(workload, found.plan, inf)[0]
    start = f"{ROOM_IS_RESERVED} {reservation.cluster_queue}"
    if reservation.at is None:
        return f"{start}, which waits for work that has no limit on its run time"
    if workload.lasts == inf:
        return f"{start}, and only work with a limit on its run time may use it meanwhile"
    return f"{start}, and it may take {format_duration(workload.lasts)} to run and stop, which is too long to go first"


def without_reservation(workload: PendingWorkload, refusal: Refusal) -> Refusal:
    """For a workload of a Backfill queue whose turn it is not to get a reservation."""
    if workload.resting:
        return replace(refusal, message=with_reservation(refusal.message, workload, None))
    return replace(refusal, may_reserve=True)


def with_best_reservation(
    state: State, workload: PendingWorkload, refusal: Refusal, best: Reservation | None
) -> tuple[Refusal, Reservation | None]:
    """The refusal of a workload whose turn it is, and the reservation to propose with it."""
    if best and best.at is None and (until := rest_ahead(state, workload)):
        # Room that has been given up must not be taken straight back by the next in line.
        best, refusal = None, replace(refusal, retry_at=min(until, refusal.retry_at or until))
    if workload.resting or (best and workload.id not in state.reservations):
        return without_reservation(workload, refusal), best
    if best is None:
        # Others that ask for the same quota may well fit the nodes, and any new node may make this one fit.
        id = workload.key_for_nodes(by_labels=False) if refusal.id == workload.class_key else refusal.id
        return replace(refusal, id=id, helped_by=tuple(sorted({*refusal.helped_by, "nodes"})), keys=None), None
    helped_by = tuple(sorted({*refusal.helped_by, "nodes", "quota"}))
    refusal = replace(refusal, helped_by=helped_by, shortfalls=(), may_reserve=True, holds_reservation=True)
    return replace(refusal, message=with_reservation(refusal.message, workload, best)), best


def with_reservation(message: str, workload: PendingWorkload, reservation: Reservation | None) -> str:
    """Why it waits, and what has become of its own reservation."""
    more = _about_rest(workload) if workload.resting else _about_reservation(reservation) if reservation else ""
    return f"{message.removesuffix('.')[: MAX_MESSAGE - len(more) - 2]}; {more}" if more else message


def _about_reservation(reservation: Reservation) -> str:
    if reservation.at is not None:
        return f"{HAS_RESERVATION}, and it starts by {_moment(reservation.at)} if running work keeps to its limits"
    until = _moment(reservation.gives_way_at or 0)
    return f"{HAS_RESERVATION} until at least {until}. Its start is unknown, since it waits for work that has no limit"


def _about_rest(workload: PendingWorkload) -> str:
    waited = "it waited for work that has no limit on its run time, and that has not ended"
    return f"it has given up its reserved room until {_moment(workload.rests_until)}: {waited}"


def _moment(seconds: float) -> str:
    return f"{moment(ceil(seconds)):%Y-%m-%dT%H:%M:%SZ}"
