"""Finds the admissions whose eviction the log has lost.

A rolled-back log may still have a victim's admission, and a wiped one gets it back from a stamp that was not removed in
time. The preemptor is adopted beside it. A preemptor starts only once its victims' pods have left their nodes, so such
an admission has no pod on a node, and taking it back stops nothing that runs.

A write that starts a workload can also land after the loss, when its quota has been given to other work. That workload
has only just started, and is the one to give way.
"""

from collections.abc import Collection

from moorage.events.admissions import Admission
from moorage.quota.cohort_tree import Tree, Trial
from moorage.quota.ledger import Ledger
from moorage.state.fold import State
from moorage.state.lifecycle import has_placed_pods, may_run


def superseded(state: State, ledger: Ledger, late: Collection[str]) -> list[Admission]:
    """Ask only at a binder's start and after an adoption. Otherwise a Job's fact may just be lagging its pods'.

    `late` has the ids of the workloads that have just been adopted, although the binder's start did not find them.
    """
    found: list[Admission] = []
    # By cohort tree: when the newest of its adopted admissions was given, and those that have no pod on a node.
    newest: dict[Tree, float] = {}
    idle: dict[Tree, list[Admission]] = {}
    for admission in sorted(state.admissions.values(), key=lambda each: (each.at, each.id)):
        tree = ledger.queue(admission.cluster_queue).tree
        if admission.adopted:
            newest[tree] = admission.at
        if admission.id in late or not any(uid in state.occupants for uid in state.pods_of(admission.id)):
            idle.setdefault(tree, []).append(admission)
    for tree, admissions in idle.items():
        admissions.sort(key=lambda each: each.id not in late)
        found += _superseded_in(state, ledger, tree, admissions, newest.get(tree, 0.0), late)
    return found


def _superseded_in(
    state: State, ledger: Ledger, tree: Tree, idle: list[Admission], newest: float, late: Collection[str]
) -> list[Admission]:
    """`idle` has the oldest first, since of two that cannot both fit, the newer was given when the older had gone."""
    found, doubtful = [], []
    with tree.settled(), Trial(tree) as trial:
        for admission in filter(may_run, idle):
            workload, charged = state.workloads[admission.id], ledger.charged(admission.id)
            if charged is None:
                continue
            if workload.kind.is_finished(workload):
                trial.remove(charged)
            elif has_placed_pods(admission) and workload.kind.is_suspended(workload):
                # It ran under this admission and has been stopped since. If that was its owner, it is told so.
                trial.remove(charged)
                if not (workload.kind.was_stopped_by_owner(workload) or workload.kind.is_on_hold(workload)):
                    found.append(admission)
            elif admission.at < newest or admission.id in late:
                doubtful.append((admission, charged))
        for admission, charged in doubtful:
            trial.remove(charged)
            if ledger.queue(charged.queue).fits(charged.usage):
                trial.restore(charged)
            else:
                found.append(admission)
    return found
