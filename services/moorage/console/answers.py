"""What each path of the API answers. Users' scripts read these structs as JSON."""

import asyncio
from collections import Counter
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, get_args

from msgspec.structs import replace

from moorage.console import questions
from moorage.console.errors import Refused
from moorage.console.history.timelines import Moment, still_known
from moorage.console.usage import Usage, usage_from
from moorage.console.view import Scene, View
from moorage.events import audit
from moorage.events.facts import Pod
from moorage.kinds.workload import Workload
from moorage.model.errors import BadInput
from moorage.model.meta import Struct
from moorage.model.names import JOB_NAME
from moorage.query.amounts import Numbers, numbers
from moorage.query.catalog import Stage, labels_of, requested
from moorage.query.cohorts import Queues, all_queues
from moorage.query.explain import Explainer, PodReport, QueueUse, Result
from moorage.query.nodes import DomainRoom, NodeRoom, domain_rooms, node_rooms, summed
from moorage.query.plan import Plan, plan
from moorage.query.pods import PodPlace, pod_places
from moorage.query.workloads import WorkloadReport, outcome

if TYPE_CHECKING:
    from moorage.console.history.archive import Archive

NO_HISTORY = "history is kept only on Kafka, which this console does not read"
_NOT_WHOLE = "this needs the right to list the whole cluster"
# So many of a workload's pending pods are judged, and so many nodes are listed for each.
_MOST_JUDGED, _MOST_VERDICTS = 5, 20
_LONGEST_WAIT_SECONDS, _LOOK_SECONDS = 20.0, 0.2


class Asking(NamedTuple):
    view: View
    archive: "Archive | None"
    # What the path names. None stands for all namespaces.
    namespace: str | None
    kind: str = ""
    name: str = ""


class Workloads(Struct, frozen=True):
    workloads: list[WorkloadReport]
    # For each of them, what all its pods ask for.
    requests: list[Numbers]
    # How many match, and the offset of the next page.
    total: int
    next_offset: int | None
    # How many would match with each `state`.
    waiting: int
    running: int
    held: int


async def workloads(asking: Asking, question: questions.WorkloadsQuestion) -> Workloads:
    scene = await _with_estimates(asking.view)
    found = scene.catalog.find(asking.namespace, queue=question.queue, node=question.node, search=question.search)
    stages = Counter(each.stage for each in found)
    found = [each for each in found if question.state in ("all", each.stage)]
    page = [
        scene.state.workloads[each.id]
        for each in scene.catalog.in_order(found, scene.reporter.positions)[question.page]
    ]
    sizes = [numbers(requested(scene.state, each)) for each in page]
    rows = [report for each in page for report in scene.reporter.reports([each])]
    return Workloads(
        rows, sizes, len(found), question.after_page(len(found)), *map(stages.__getitem__, get_args(Stage))
    )


class Explained(Struct, frozen=True):
    """The first three are what `moorage explain` gives, for the first few pods and the best few nodes."""

    pods: list[PodReport]
    workloads: list[WorkloadReport]
    cluster_queue: QueueUse | None
    # The first workload's report in one line.
    outcome: str
    requests: Numbers
    labels: dict[str, str]
    # One page of all its pods.
    members: list[PodPlace]
    total: int
    next_offset: int | None
    timeline: list[Moment]
    notes: list[str]


async def workload(asking: Asking, question: questions.Paged) -> Explained:
    namespace, kind, name = asking.namespace or "", asking.kind.lower(), asking.name
    kind = "group" if kind == "podgroup" else kind
    scene = await _with_estimates(asking.view)
    explainer = Explainer(scene.within(namespace), scene.reporter, _MOST_JUDGED)
    try:
        result = explainer.named(kind, name)
    except BadInput:
        result = Result([], [])
    found = _workload_of(scene, result.workloads[0]) if result.workloads else None
    pods = found.kind.by_rank([*found.pods.values(), *found.stranded.values()]) if found else _pods_named(scene, asking)
    answer = Explained(
        pods=[replace(each, nodes=each.nodes[:_MOST_VERDICTS]) for each in explainer.in_full(result)],
        workloads=result.workloads[: question.limit],
        cluster_queue=result.cluster_queue,
        outcome=outcome(result.workloads[0]) if result.workloads else "",
        requests=numbers(requested(scene.state, found)) if found else {},
        labels=labels_of(found) if found else {},
        members=pod_places(scene.state, pods[question.page]),
        total=len(pods),
        next_offset=question.after_page(len(pods)),
        timeline=list(still_known(scene.state, found)) if found and scene.snapshot.dated else [],
        notes=asking.archive.notes() if asking.archive else [f"{NO_HISTORY}, so earlier events are missing here"],
    )
    if asking.archive and (
        timeline := await asking.archive.timeline(namespace, kind, name, found.id if found else None)
    ):
        return replace(answer, timeline=timeline)
    if not (result.pods or result.workloads or pods):
        raise Refused(404, f"there is no {kind} {name} in namespace {namespace}")
    return answer


def _workload_of(scene: Scene, report: WorkloadReport) -> Workload | None:
    """The latest of that name, since the pods of an earlier one may linger."""

    def is_it(each: Workload) -> bool:
        return each.kind.name == report.kind and each.kind.name_of(each.object) == report.name

    present = (each for each in scene.state.workloads.values() if each.controller or each.pods)
    own = (each for each in present if each.object.shape.namespace == report.namespace)
    return max(filter(is_it, own), key=lambda each: each.object.created, default=None)


def _pods_named(scene: Scene, asking: Asking) -> list[Pod]:
    """Those of a pod or a Job that is in no queue."""
    kind, own = (
        asking.kind.lower(),
        (each for each in scene.state.pods.values() if each.shape.namespace == asking.namespace),
    )
    named = (pod for pod in own if (kind, asking.name) in (("pod", pod.name), ("job", pod.shape.labels.get(JOB_NAME))))
    return sorted(named, key=lambda pod: pod.name)


async def queues(asking: Asking, question: questions.Question) -> Queues:
    scene = asking.view.scene()
    found = scene.kept("queues", lambda: all_queues(scene.snapshot))
    return found if asking.namespace is None else found.seen_from(asking.namespace)


class Nodes(Struct, frozen=True):
    nodes: list[NodeRoom]
    # The sums for each domain that has a node on this page, and for all the nodes that match.
    domains: list[DomainRoom]
    all: DomainRoom
    total: int
    next_offset: int | None


async def nodes(asking: Asking, question: questions.NodesQuestion) -> Nodes:
    scene = asking.view.scene()
    levels = question.levels
    rooms = node_rooms(scene.snapshot, levels) if levels else scene.kept("nodes", lambda: node_rooms(scene.snapshot))
    for word in set(question.search.lower().split()):
        rooms = [each for each in rooms if word in f"/{'/'.join(each.domain)}/ {each.name} {each.state}".lower()]
    page = rooms[question.page]
    shown = {each.domain for each in page}
    domains = domain_rooms(each for each in rooms if each.domain in shown)
    return Nodes(page, domains, summed(rooms), len(rooms), question.after_page(len(rooms)))


async def ahead(asking: Asking, question: questions.PlanQuestion) -> Plan:
    scene = await _with_estimates(asking.view)
    if not scene.snapshot.whole:
        raise Refused(403, _NOT_WHOLE)
    entries = scene.catalog.find(asking.namespace, queue=question.queue, search=question.search)
    return plan(scene.snapshot, scene.departures, scene.estimates.made, entries, question.page)


async def usage(asking: Asking, question: questions.UsageQuestion) -> Usage:
    if asking.archive is None:
        raise Refused(404, NO_HISTORY)
    scene = asking.view.scene()
    unaudited = max(scene.state.offset - asking.archive.audited, 0)
    try:
        return await usage_from(asking.archive, asking.namespace, question, audit.moment(scene.snapshot.now), unaudited)
    except BadInput as error:
        raise Refused(400, str(error)) from None


class Changes(Struct, frozen=True):
    version: str
    # The console's time, which for a dump is that of its newest object.
    now: datetime
    # Why answers may be out of date, or "".
    trouble: str


async def changes(asking: Asking, question: questions.ChangesQuestion) -> Changes:
    view, archive = asking.view, asking.archive

    def version() -> str:
        return f"{view.version}.{archive.version if archive else 0}"

    for _ in range(int(_LONGEST_WAIT_SECONDS / _LOOK_SECONDS)):
        if version() != question.after:
            break
        await asyncio.sleep(_LOOK_SECONDS)
    return Changes(version(), audit.moment(view.scene().snapshot.now), view.trouble)


async def _with_estimates(view: View) -> Scene:
    await view.scene().estimates.freshen()
    return view.scene()
