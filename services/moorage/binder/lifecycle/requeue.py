"""Sends a workload back to its queue after a conflict, an eviction or a refusal, with its backoff and queue order."""

from typing import Any

from msgspec.structs import replace

from moorage.binder.timers import doubled
from moorage.binder.transaction import Transaction
from moorage.config.settings import Settings
from moorage.events.admissions import PODS_DENIED, RETRIED_TOO_OFTEN, Admission, Evicted, Grant
from moorage.events.decisions import MAX_MESSAGE, Attempt, Eviction, Placement, Refusal
from moorage.events.shape import Shape, derive
from moorage.kinds import planned_shapes_of
from moorage.kinds.workload import Workload
from moorage.model.extension_points import GiveUp, RequeuesRefused, Retry
from moorage.model.queueing import Queueing, WaitForPodsReady
from moorage.model.selectors import having
from moorage.quota.charges import charge_of
from moorage.solver.gang import size_of
from moorage.state.fold import State
from moorage.state.lifecycle import Deadline, is_evicting, provisioning_timeouts
from moorage.state.pending_workload import PendingWorkload
from moorage.state.policy.guard import Guarded, Nonsense, PolicyError, number
from moorage.state.policy.views import running_view, view_of

# A workload that is evicted for one of these reasons never really got going. It backs off before it is tried again.
_FALSE_STARTS = ("PodsReadyTimeout", "PodsDidNotArrive", "PodsDidNotFit")
# The backoff for pods that do not arrive or do not fit, which applies even if waitForPodsReady is not configured.
_DEFAULT_BACKOFF = WaitForPodsReady(0, 0, False, backoff_limit_count=10, backoff_base=5, backoff_max=600)
_LONGEST_BACKOFF = 365 * 86400
# So many conflicts in a row are not bad luck. The scorers may be configured differently from the binder.
_MAX_CONFLICTS = 10


def try_again(txn: Transaction, settings: Settings, id: str, now: float, *, failed: bool) -> None:
    """Raises the workload's attempt, which voids all earlier work for it, and takes back what it had been given."""
    last = txn.attempt(id)
    attempt = replace(last, number=last.number + 1, conflicts=0 if failed else last.conflicts + 1)
    if failed or last.conflicts >= _MAX_CONFLICTS:
        pause = doubled(settings.initial_backoff, last.failures, settings.max_backoff)
        attempt = replace(attempt, failures=last.failures + 1, not_before=now + pause)
    txn.put(attempt)
    for kind in (Placement, Eviction, Admission):
        txn.delete(kind, id)


def evict(state: State, queueing: Queueing, txn: Transaction, workload: Workload, due: Deadline, now: float) -> None:
    """Evicts a workload whose deadline has come, and decides whether and when it is tried again."""
    id, reason, message, oldest = workload.id, due.reason, due.message, workload.oldest_living
    admission, tries = state.admissions[id], txn.attempt(id).false_starts
    backoff = (queueing.wait_for_pods_ready if reason == "PodsReadyTimeout" else None) or _DEFAULT_BACKOFF
    answer = _ask(state, txn, admission, reason) if reason in _FALSE_STARTS else None
    # Pods can fail to fit at once, so a policy that always retries them would loop. That limit therefore always holds.
    most = backoff.backoff_limit_count if answer is None or reason == "PodsDidNotFit" else None
    if isinstance(answer, GiveUp):
        reason, message = _given_up(message, txn.attempt(id).requeues)
    elif reason in _FALSE_STARTS and most is not None and tries >= most:
        reason, message = _given_up(message, tries)
    why = Evicted(reason, message[:MAX_MESSAGE], now)
    txn.evict_workload(id, why, oldest.shape.profile if oldest else "")

    attempt = txn.attempt(id)
    if why.puts_on_hold or reason == "Deactivated":
        # Once its owner takes it off hold, it starts with a clean record.
        attempt = Attempt(id=id, number=attempt.number)
    elif reason == "ProvisioningTimeout":
        attempt = replace(attempt, timed_out=(*attempt.timed_out, *provisioning_timeouts(state, admission)))
    elif isinstance(answer, Retry):
        attempt = _requeued(replace(attempt, false_starts=tries + 1, requeues=attempt.requeues + 1), answer, now)
    elif reason in _FALSE_STARTS:
        attempt = replace(
            attempt,
            false_starts=tries + 1,
            not_before=now + doubled(backoff.backoff_base, tries, backoff.backoff_max),
            queued_at=now if backoff.requeue_at_eviction else attempt.queued_at,
        )
    if reason in ("PodsDidNotFit", PODS_DENIED) and oldest and (controller := workload.controller):
        # Its real pods differ from its templates, so the next attempt is planned with the shapes that came.
        templates, key = planned_shapes_of(controller)
        first, *others = (_as_observed(workload, admission, each, queueing) for each in templates)
        attempt = replace(attempt, observed=first, also_observed=tuple(others), observed_for=key)
    txn.put(attempt)


def preempt(state: State, txn: Transaction, id: str, why: Evicted, profile: str) -> None:
    """Evicts a victim. Its queue's requeue policy is asked only once for each admission."""
    admission = txn.get(Admission, id)
    fresh = admission and not is_evicting(admission) and id in state.admissions
    answer = _ask(state, txn, admission, why.reason) if admission and fresh else None
    if isinstance(answer, GiveUp):
        reason, message = _given_up(why.message, txn.attempt(id).requeues)
        why = replace(why, reason=reason, message=message)
    txn.evict_workload(id, why, profile)
    attempt = txn.attempt(id)
    if isinstance(answer, GiveUp):
        txn.put(Attempt(id=id, number=attempt.number, ran_seconds=attempt.ran_seconds))
    elif answer:
        txn.put(_requeued(replace(attempt, requeues=attempt.requeues + 1), answer, why.at))


def requeue_refused(state: State, txn: Transaction, workload: PendingWorkload, refusal: Refusal, now: float) -> None:
    """Lets a requeue policy send a refused workload to the back of its queue, or make it back off.

    That can itself clear refusals, and so could loop. It therefore happens again only after something has been freed.
    """
    policy = _policy(state, workload.cluster_queue)
    if not (policy and policy.can(RequeuesRefused)) or workload.problem or refusal.reason != "WaitingForQuota":
        return
    attempt, view = txn.attempt(workload.id), view_of(workload)
    if attempt.refusals and state.refusal_tracker.freed_at <= attempt.refused_at:
        return

    def question(policy: RequeuesRefused) -> Retry | None:
        answer = policy.after_refusal(view, attempt.refusals)
        return None if answer is None else _checked(answer, "Retry or None")

    try:
        retry = policy.ask(workload.cluster_queue, question)
    except PolicyError:
        return
    if retry:
        again = _requeued(replace(attempt, number=attempt.number + 1), retry, now)
        txn.put(replace(again, refusals=attempt.refusals + 1, refused_at=state.offset))


def _policy(state: State, cluster_queue: str) -> Guarded[Any] | None:
    chosen = state.policies.chosen.get(cluster_queue)
    return chosen.requeue if chosen else None


def _ask(state: State, txn: Transaction, admission: Admission, reason: str) -> Retry | GiveUp | None:
    """The requeue policy's answer to an eviction. None if the queue has no such policy, or if the policy fails."""
    if not (requeue := _policy(state, admission.cluster_queue)):
        return None
    view, retries = running_view(state, admission.id), txn.attempt(admission.id).requeues

    def question(policy: Any) -> Retry | GiveUp:
        answer = policy.after_eviction(view, reason, retries)
        return answer if isinstance(answer, GiveUp) else _checked(answer, "Retry or GiveUp")

    try:
        return requeue.ask(admission.cluster_queue, question)
    except PolicyError:
        return None


def _checked(answer: object, expected: str) -> Retry:
    if not isinstance(answer, Retry):
        raise Nonsense(f"expected {expected}, got {type(answer).__name__}")
    if not 0 <= number(answer.after, "a number of seconds") <= _LONGEST_BACKOFF:
        raise Nonsense("a Retry must come after 0 seconds to a year")
    return Retry(after=float(answer.after), to_back=bool(answer.to_back))


def _requeued(attempt: Attempt, retry: Retry, now: float) -> Attempt:
    not_before = now + retry.after if retry.after else 0.0
    return replace(attempt, not_before=not_before, queued_at=now if retry.to_back else attempt.queued_at, refusals=0)


def _given_up(message: str, retries: int) -> tuple[str, str]:
    return RETRIED_TOO_OFTEN, f"{message}, and it has been tried {retries + 1} time{'s' * bool(retries)}"


def _as_observed(workload: Workload, admission: Admission, template: Shape, queueing: Queueing) -> Shape:
    """The shape of the pod set's largest pod, or its template's if none has come."""
    kind, name = workload.kind, template.pod_set_name
    shapes = [pod.shape for pod in kind.by_rank(workload.living) if kind.pod_set_of(pod) == name]
    grant = next((each for each in admission.grants if each.pod_set_name == name), None)
    return _as_template(max(shapes, key=size_of), template, grant, queueing) if shapes and grant else template


def _as_template(real: Shape, template: Shape, grant: Grant, queueing: Queueing) -> Shape:
    """The shape of a controller's real pod, without what belongs to that one pod or was added by this admission."""
    added = set(having(grant.node_labels)) - set(template.node_selector)
    return derive(
        real,
        local_queue=template.local_queue,
        charge=charge_of(real, queueing),
        pod_set_name=template.pod_set_name,
        labels=template.labels,
        volume_claims=template.volume_claims,
        resource_claims=tuple(replace(use, claim="") if use.template else use for use in real.resource_claims),
        terminating=False,
        node_selector=tuple(each for each in real.node_selector if each not in added),
        tolerations=tuple(
            each for each in real.tolerations if each in template.tolerations or each not in grant.tolerations
        ),
    )
