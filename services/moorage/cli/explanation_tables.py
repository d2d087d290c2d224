"""The result of `moorage explain`, for people."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from moorage.cli.account_tables import budget_table, usage_table
from moorage.cli.output import printable, table
from moorage.cli.periods import day_text, second_text
from moorage.model.duration import format_duration
from moorage.placement.explanation import Fit, NodeVerdict
from moorage.query.explain import PodReport, Result
from moorage.query.workloads import WorkloadReport, outcome, target
from moorage.quota.flavors.reasons import by_flavor

_BEST_NODES = 10
_NODES_A_REASON = 4
_HEADINGS = {
    "TaintToleration": "TAINTS",
    "NodeAffinity": "AFFINITY",
    "NodeResourcesFit": "FIT",
    "PodTopologySpread": "SPREAD",
    "InterPodAffinity": "POD-AFFINITY",
    "NodeResourcesBalancedAllocation": "BALANCE",
    "AcceleratorPacking": "PACKING",
    "DynamicResources": "ALTERNATIVES",
    "ImageLocality": "IMAGES",
}


def sections(result: Result, in_full: Iterable[PodReport], *, all_nodes: bool) -> Iterator[str]:
    """`in_full` gives the result's pods with their nodes. It is read only if nodes are shown."""
    if len(result.workloads) == 1:
        yield from _workload(result.workloads[0])
        if queue := result.cluster_queue:
            rows = ((queue.name, e.flavor, e.resource, e.quota, e.usage, e.borrowed) for e in queue.quotas)
            yield table(("CLUSTERQUEUE", "FLAVOR", "RESOURCE", "QUOTA", "USAGE", "BORROWED"), rows)
            yield f"Its weighted share of its cohort is {queue.weighted_share}." if queue.weighted_share else ""
    else:
        headings = "NAMESPACE", "WORKLOAD", "CLUSTERQUEUE", "POSITION", "STARTS", "LATEST", "OUTCOME"
        yield table(headings, map(_row, result.workloads))
    if len(result.pods) == 1 or all_nodes:
        for pod, fit in zip(in_full, result.fits, strict=True):
            yield printable(f"{pod.namespace}/{pod.name}: {_outcome(pod, fit)}")
            if pod.profiles:
                yield printable(f"PlacementProfiles: {', '.join(pod.profiles)}")
            yield from _scores([node for node in pod.nodes if node.feasible], all_nodes)
            yield _refusals([node for node in pod.nodes if not node.feasible], all_nodes)
    else:
        pods = zip(result.pods, result.fits, strict=True)
        yield table(("NAMESPACE", "POD", "OUTCOME"), ((pod.namespace, pod.name, _outcome(pod, e)) for pod, e in pods))


def start_cells(report: WorkloadReport) -> dict[str, str]:
    """How long after the estimate was made it is likely to start, and will at the latest."""
    likely, latest, made = report.estimated_start, report.latest_start, report.estimated_at
    if likely and latest and made:
        return {"STARTS": _after(made, likely), "LATEST": _after(made, latest)}
    return dict.fromkeys(("STARTS", "LATEST"), "unknown" if report.why_no_estimate else "")


def _after(made: datetime, start: datetime) -> str:
    seconds = (start - made).total_seconds()
    unit = 3600 if seconds >= 86400 else 60 if seconds >= 60 else 1
    return format_duration(round(seconds / unit) * unit) if seconds > 0 else "now"


def _start(report: WorkloadReport) -> str:
    likely, latest, made = report.estimated_start, report.latest_start, report.estimated_at
    if not (likely and latest and made):
        why = report.why_no_estimate
        return (
            ""
            if not why
            else "Its start is unknown."
            if why == report.message
            else printable(f"Its start is unknown: {why}")
        )
    if latest <= made:
        return f"It can start now, as of {second_text(made)}."
    return (
        f"Likely start: {second_text(likely)} ({_after(made, likely)})\n"
        f"Latest start: {second_text(latest)} ({_after(made, latest)}), if limits hold and no new work goes first\n"
        f"Estimated at: {second_text(made)}"
    )


def _row(report: WorkloadReport) -> tuple[str, ...]:
    cells = report.namespace, target(report), report.cluster_queue, str(report.position or "")
    return *(each or "-" for each in (*cells, *start_cells(report).values())), outcome(report)


def _workload(report: WorkloadReport) -> Iterator[str]:
    place = f"{target(report)} in namespace {report.namespace}, LocalQueue {report.local_queue}"
    place += f", ClusterQueue {report.cluster_queue}" if report.cluster_queue else ""
    place += f", position {report.position}" if report.position else ""
    tabled = by_flavor((each.name, each.reason) for each in report.flavors)
    in_table = tabled and report.message == tabled and not report.admission
    verdict = "it waits, since no flavor can take it" if in_table else outcome(report)
    yield f"{printable(place)}:\n{printable(verdict)}"
    if report.message_now:
        now = "" if report.message_now == tabled else f" {report.message_now}"
        yield printable(f"That is from when it was last tried. If it were tried now:{now}")
    yield table(("FLAVOR", "VERDICT"), ((each.name, each.reason or "has quota and nodes") for each in report.flavors))
    yield _start(report)
    yield budget_table(report.budgets, day_text)
    yield usage_table(report.fair_sharing)
    spans = report.admission.topology if report.admission else ()
    levels = ((each, level, count) for each in spans for level, count in each.domains.items())
    rows = ((each.pod_set, level, str(count), each.within.get(level, "-")) for each, level, count in levels)
    yield table(("POD SET", "LEVEL", "DOMAINS", "WITHIN"), rows)


def _outcome(pod: PodReport, fit: Fit | None) -> str:
    bound = f"bound to {pod.node}; if it were pending: " if pod.node else ""
    if pod.preemption:
        victims = ", ".join(pod.preemption.victims)
        return f"{bound}{pod.message} Preemption would make room on {pod.preemption.node} by evicting {victims}."
    if pod.message:
        return bound + pod.message
    if fit is None:
        return f"bound to {pod.node}"
    tied = f", tied with {fit.ties} more" if fit.ties else ""
    warned = "".join(f"; {warning}" for warning in pod.warnings)
    return f"{bound}fits {fit.feasible} of {fit.nodes} nodes; the best is {fit.best}{tied}{warned}"


def _scores(nodes: list[NodeVerdict], all_nodes: bool) -> Iterator[str]:
    if nodes and nodes[0].scores:
        shown = nodes if all_nodes else nodes[:_BEST_NODES]
        headings = ("NODE", "TOTAL", *(_HEADINGS.get(plugin, plugin) for plugin in nodes[0].scores))
        text = table(headings, ((node.name, str(node.total), *map(str, node.scores.values())) for node in shown))
        yield text + (f"\n... and {len(nodes) - len(shown)} more (--all-nodes)" if len(shown) < len(nodes) else "")


def _refusals(nodes: list[NodeVerdict], all_nodes: bool) -> str:
    if all_nodes:
        return table(("REFUSED", "WHY"), ((node.name, "; ".join(node.details or node.reasons)) for node in nodes))
    by_reason: dict[str, list[str]] = {}
    for node in nodes:
        by_reason.setdefault("; ".join(node.details or node.reasons), []).append(node.name)
    rows = []
    for why, names in sorted(by_reason.items(), key=lambda item: -len(item[1])):
        more = ", ..." if len(names) > _NODES_A_REASON else ""
        rows.append((str(len(names)), why, ", ".join(names[:_NODES_A_REASON]) + more))
    return table(("REFUSED", "WHY", "NODES"), rows)
