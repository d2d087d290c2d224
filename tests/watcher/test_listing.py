"""What a fact depends on besides its own object, and what happens while that is not yet known."""

from msgspec.structs import replace

from moorage.config.settings import Settings
from moorage.events.admissions import Admission
from moorage.events.observations import Listed, Listing, Malformed, Seen
from moorage.events.records import put
from moorage.model.controllers import Job
from moorage.model.pod_defaults import PriorityClass, RuntimeClass
from moorage.model.pods import Pod
from moorage.model.queueing import Queueing
from moorage.model.selectors import having
from moorage.simulator.controllers.base import owned_by
from moorage.watcher.core import Watcher
from tests.kinds.support import job_set
from tests.simulator.support import cohort, job, manifest, node, pod, priority_class, queues

KUEUE = {"kueue.x-k8s.io/queue-name": "q"}
OPTED_IN = Queueing(managed_namespaces=having({"queued": "yes"}))
FOR_ALL = manifest("scheduling.k8s.io/v1", "PriorityClass", "all", value=7, globalDefault=True)


def namespace(**labels):
    return manifest("v1", "Namespace", "default", labels=labels)


def test_queues_and_cohorts_name_their_objects(watching):
    state = watching(cohort("c", parent="all"), priority_class("high", 9), *queues("q", {"f": {"cpu": 1}})).state
    facts = state.cohorts["c"], state.cluster_queues["q"], state.local_queues["default/q"]
    assert [str(fact.object) for fact in facts] == ["Cohort c", "ClusterQueue q", "LocalQueue default/q"]
    assert (state.cohorts["c"].spec.parent_name, state.priority_classes["high"].value) == ("all", 9)


def test_pods_and_jobs_wait_until_namespaces_and_defaults_are_listed(watching):
    watched = watching(listed=False, kueue_labels=True, queueing=OPTED_IN)
    assert [record.id for record in watched.see(pod("p", labels=KUEUE), job("j", "q"), node("n"))] == ["n"]
    watched.see(namespace(queued="yes"), FOR_ALL)
    assert watched.step(*(Listed(kind) for kind in Watcher.watches(Settings()) if kind is not RuntimeClass)) == []
    p, j = (record.fact for record in watched.step(Listed(RuntimeClass)))
    assert (p.shape.local_queue, j.shape.priority) == ("q", 7)


def test_kueues_label_counts_only_while_the_namespace_is_managed(watching):
    work = pod("p", labels=KUEUE), job("j", None, labels=KUEUE), job("own", "q")
    watched = watching(namespace(), *work, kueue_labels=True, queueing=OPTED_IN)

    def queued():
        return watched.state.pods["p"].shape.local_queue, {
            id: j.from_kueue for id, j in watched.state.controllers.items()
        }

    assert queued() == ("", {"own": False})
    watched.see(namespace(queued="yes"))
    assert queued() == ("q", {"own": False, "j": True})
    watched.see(namespace())
    assert queued() == ("", {"own": False})


def test_kueues_label_counts_nowhere_unless_adopted_and_everywhere_offline(watching):
    made = job("j", None, labels=KUEUE, namespace="kube-system")
    assert watching(queueing=Queueing(managed_namespaces=())).fact(made) is None
    assert watching(kueue_labels=True, claim_every_pod=True).fact(made).shape.local_queue == "q"


def test_what_is_missing_from_a_new_list_is_forgotten(watching):
    watched = watching(FOR_ALL, job("kept", "q"), job("lost", "q"))
    watched.step(Listing(Job), Seen(watched.stored(job("kept", "q"))), Listed(Job))
    assert watched.step(Listing(PriorityClass)) == []
    watched.step(Listed(PriorityClass))
    assert {id: fact.shape.priority for id, fact in watched.state.controllers.items()} == {"kept": 0}


def test_a_job_keeps_the_arrival_that_it_was_first_seen_with(watching):
    watched = watching(job("first", "q"), job("second", "q"), job("first", "q", 2))
    assert watched.state.controllers["first"].arrival < watched.state.controllers["second"].arrival


def test_an_unreadable_object_is_a_flaw_and_an_admitted_job_keeps_its_fact(watching):
    documents = job("admitted", "q"), job("waiting", "q"), FOR_ALL
    watched = watching(*documents)
    state = watched.state
    queue = {"namespace": "default", "local_queue": "q", "cluster_queue": "q"}
    admission = Admission(id="admitted", attempt=0, priority=0, queued_at=0, at=0, grants=(), **queue)
    state.apply(state.offset + 1, put(admission))
    watched.step(*(Malformed(watched.stored(document).ref, "unreadable") for document in documents))
    assert list(state.controllers) == ["admitted"]
    assert [flaw.object.name for flaw in state.flaws.values()] == ["admitted", "waiting", "all"]
    watched.see(*documents)
    assert not state.flaws


def test_a_pod_waits_for_an_owner_that_was_made_between_two_lists(watching):
    watched, owner = watching(listed=False), job_set("j", uid="j")
    owned = watched.stored(pod("p"))
    owned = replace(owned, metadata=replace(owned.metadata, owner_references=owned_by(owner)))
    watched.step(Listed(type(owner)))
    rest = (Listed(kind) for kind in Watcher.watches(Settings()) if kind is not type(owner))
    assert "p" not in {record.id for record in watched.watcher.step(2.0, [Seen(owned), *rest]).records}
    assert "p" in {record.id for record in watched.watcher.step(3.0, [Seen(owner)]).records}


def test_a_pod_that_waits_for_its_owner_is_forgotten_if_a_new_list_lacks_it(watching):
    watched, references = watching(), owned_by(job_set("j", uid="j"))
    kept, lost = (
        replace(each, metadata=replace(each.metadata, owner_references=references))
        for each in map(watched.stored, (pod("kept"), pod("lost")))
    )
    assert watched.step(Seen(kept), Seen(lost)) == []
    watched.step(Listing(Pod), Seen(kept))
    records = watched.watcher.step(60.0, [Listed(Pod)]).records
    assert [record.id for record in records] == ["kept"]
