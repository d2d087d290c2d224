"""What becomes of a workload that is evicted or refused: where it stands in line, and when."""

from typing import Any

from msgspec.structs import replace

from moorage.binder.attempts import doubled
from moorage.binder.transaction import Draft
from moorage.events.admissions import Admission, Evicted, Grant
from moorage.events.decisions import MAX_MESSAGE, Attempt, Refusal
from moorage.events.facts import Pod
from moorage.events.shape import Shape, derive
from moorage.model.extension_points import GiveUp, RequeuesRefused, Retry
from moorage.model.queueing import Queueing, WaitForPodsReady
from moorage.model.selectors import having
from moorage.state.fold import State
from moorage.state.lifecycle import DEACTIVATING, FALSE_STARTS, Limit, provisioning
from moorage.state.pending.workload import PendingWorkload
from moorage.state.policy.guard import Guarded, Nonsense, PolicyError, number
from moorage.state.policy.views import view_of

# For pods that do not come or do not fit, which waitForPodsReady need not be set for.
_FALSE_START = WaitForPodsReady(
    0, 0, requeue_at_eviction=False, backoff_limit_count=10, backoff_base=5, backoff_max=600
)
_LONGEST_BACKOFF = 365 * 86400


def evict(
    state: State, queueing: Queueing, draft: Draft, admission: Admission, limit: Limit, living: list[Pod], now: float
) -> None:
    id, reason, message = admission.id, limit.reason, limit.message
    policy = queueing.wait_for_pods_ready if reason == "PodsReadyTimeout" else _FALSE_START
    assert policy
    tries = draft.attempt(id).false_starts
    answer = _ask(state, draft, admission, reason) if reason in FALSE_STARTS else None
    # Pods can fail to fit in no time, so that limit holds whatever a policy says, or it could loop.
    most = policy.backoff_limit_count if answer is None or reason == "PodsDidNotFit" else None
    if isinstance(answer, GiveUp):
        reason, message = _given_up(message, draft.attempt(id).requeues)
    elif reason in FALSE_STARTS and most is not None and tries >= most:
        reason, message = _given_up(message, tries)
    draft.evict_workload(id, Evicted(reason, message[:MAX_MESSAGE], now), living[0].shape.profile if living else "")

    attempt = draft.attempt(id)
    if reason in (*DEACTIVATING, "Deactivated"):
        attempt = Attempt(id=id, number=attempt.number)
    elif reason == "ProvisioningTimeout":
        attempt = replace(attempt, timed_out=(*attempt.timed_out, *provisioning(state, admission)))
    elif isinstance(answer, Retry):
        attempt = _requeued(replace(attempt, false_starts=tries + 1, requeues=attempt.requeues + 1), answer, now)
    elif reason in FALSE_STARTS:
        attempt = replace(
            attempt,
            false_starts=tries + 1,
            not_before=now + doubled(policy.backoff_base, tries, policy.backoff_max),
            queued_at=now if policy.requeue_at_eviction else attempt.queued_at,
        )
    if reason == "PodsDidNotFit" and (job := state.jobs.get(id)):
        observed = _as_template(living[0].shape, job.shape, admission.grants[0])
        attempt = replace(attempt, observed=observed, observed_for=job.shape.key)
    draft.put(attempt)


def preempt(state: State, draft: Draft, id: str, why: Evicted, profile: str) -> None:
    admission = draft.get(Admission, id)
    fresh = admission and not admission.evicted and id in state.admissions
    answer = _ask(state, draft, admission, why.reason) if admission and fresh else None
    if isinstance(answer, GiveUp):
        reason, message = _given_up(why.message, draft.attempt(id).requeues)
        why = replace(why, reason=reason, message=message)
    draft.evict_workload(id, why, profile)
    attempt = draft.attempt(id)
    if isinstance(answer, GiveUp):
        draft.put(Attempt(id=id, number=attempt.number, ran_seconds=attempt.ran_seconds))
    elif answer:
        draft.put(_requeued(replace(attempt, requeues=attempt.requeues + 1), answer, why.at))


def requeue_refused(state: State, draft: Draft, workload: PendingWorkload, refusal: Refusal, now: float) -> None:
    """Standing aside can itself end refusals. To rule out a loop, something must be freed before it does so again."""
    policy = _policy(state, workload.cluster_queue)
    if not (policy and policy.can(RequeuesRefused)) or workload.problem or refusal.reason != "WaitingForQuota":
        return
    attempt, view = draft.attempt(workload.id), view_of(workload)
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
        draft.put(replace(again, refusals=attempt.refusals + 1, refused_at=state.offset))


def _policy(state: State, cluster_queue: str) -> Guarded[Any] | None:
    chosen = state.policies.chosen.get(cluster_queue)
    return chosen.requeue if chosen else None


def _ask(state: State, draft: Draft, admission: Admission, reason: str) -> Retry | GiveUp | None:
    """None if its queue has no policy, or that fails."""
    if not (requeue := _policy(state, admission.cluster_queue)):
        return None
    view, retries = state.admitted_views.view(admission.id), draft.attempt(admission.id).requeues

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
    return DEACTIVATING[1], f"{message}, and it has been tried {retries + 1} time{'s' * bool(retries)}"


def _as_template(real: Shape, template: Shape, grant: Grant) -> Shape:
    """A Job's real pod, without what is that pod's alone or came from this admission."""
    added = set(having(grant.node_labels)) - set(template.node_selector)
    return derive(
        real,
        local_queue=template.local_queue,
        charge=template.charge,
        pod_set_name=template.pod_set_name,
        labels=template.labels,
        volume_claims=template.volume_claims,
        terminating=False,
        node_selector=tuple(each for each in real.node_selector if each not in added),
        tolerations=tuple(
            each for each in real.tolerations if each in template.tolerations or each not in grant.tolerations
        ),
    )
