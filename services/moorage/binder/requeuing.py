"""What becomes of a workload that is evicted for passing a limit: where it stands in line, and when."""

from msgspec.structs import replace

from moorage.binder.attempts import doubled
from moorage.binder.draft import Draft
from moorage.binder.limits import DEACTIVATING, FALSE_STARTS, Limit, provisioning
from moorage.events.admissions import Admission, Evicted, Grant
from moorage.events.decisions import MAX_MESSAGE, Attempt
from moorage.events.facts import Pod
from moorage.events.shape import Shape
from moorage.model.queueing import Queueing, WaitForPodsReady
from moorage.model.selectors import having
from moorage.state.fold import State

# For pods that do not come or do not fit, which waitForPodsReady need not be set for.
_FALSE_START = WaitForPodsReady(
    0, 0, requeue_at_eviction=False, backoff_limit_count=10, backoff_base=5, backoff_max=600
)


def evict(
    state: State, queueing: Queueing, draft: Draft, admission: Admission, limit: Limit, living: list[Pod], now: float
) -> None:
    id, reason, message = admission.id, limit.reason, limit.message
    policy = queueing.wait_for_pods_ready if reason == "PodsReadyTimeout" else _FALSE_START
    assert policy
    tries = draft.attempt(id).false_starts
    if reason in FALSE_STARTS and policy.backoff_limit_count is not None and tries >= policy.backoff_limit_count:
        reason, message = DEACTIVATING[1], f"{message}, and it has been tried {tries + 1} times"
    draft.evict_workload(id, Evicted(reason, message[:MAX_MESSAGE], now), living[0].shape.profile if living else "")

    attempt = draft.attempt(id)
    if reason in (*DEACTIVATING, "Deactivated"):
        attempt = Attempt(id=id, number=attempt.number)
    elif reason == "ProvisioningTimeout":
        attempt = replace(attempt, timed_out=(*attempt.timed_out, *provisioning(state, admission)))
    elif reason in FALSE_STARTS:
        attempt = replace(
            attempt,
            false_starts=tries + 1,
            not_before=now + doubled(policy.backoff_base, tries, policy.backoff_max),
            queued_at=now if policy.requeue_at_eviction else attempt.queued_at,
        )
    if reason == "PodsDidNotFit" and (job := state.jobs.get(id)):
        observed = _as_template(living[0].shape, job.shape, admission.grants[0])
        attempt = replace(attempt, observed=observed, observed_for=job.shape.digest)
    draft.put(attempt)


def _as_template(real: Shape, template: Shape, grant: Grant) -> Shape:
    """A Job's real pod, without what is that pod's alone or came from this admission."""
    added = set(having(grant.node_labels)) - set(template.node_selector)
    return replace(
        real,
        local_queue=template.local_queue,
        charge=template.charge,
        role=template.role,
        labels=template.labels,
        claims=template.claims,
        terminating=False,
        node_selector=tuple(each for each in real.node_selector if each not in added),
        tolerations=tuple(
            each for each in real.tolerations if each in template.tolerations or each not in grant.tolerations
        ),
        digest=f"{template.digest} as {real.digest}",
    )
