"""What `percentageOfNodesToScore` buys in speed and costs in placement, on 5,000 nodes filled one pod at a time."""

from random import Random
from statistics import mean, median
from time import perf_counter

from msgspec.structs import replace

from moorage.config.placing import placer_for
from moorage.config.settings import Settings
from moorage.placement.profile import Profile
from tests.benchmarks.clusters import node_manifest, pod_manifest, shape, state_of

NODES, PODS, COMPARED_EVERY = 5000, 40_000, 100


def totals(placer, pod):
    """Every feasible node's score."""
    program = placer.program(pod)
    placer.sweep.narrow(program.filters)
    points = [placer.sweep.points(*score) for score in program.scores.values()]
    return {placer.cluster.table.names[row]: sum(each[row] for each in points) for row in points[0]}


def fill(profile, nodes, pods):
    placer = placer_for(state_of(map(node_manifest, range(nodes))), Settings(profiles=(profile,)), seed=1)
    placer.cluster.sync()
    times, lost = [], []
    for index, pod in enumerate(pods):
        started = perf_counter()
        node = placer.best_nodes(pod)[0]
        times.append(perf_counter() - started)
        if index % COMPARED_EVERY == 0:
            scores = totals(placer, pod)
            lost.append(max(scores.values()) - scores[node])
        placer.cluster.assume(str(index), placer.occupant(pod, node))
    return median(times), lost, len(placer.cluster.node_occupants)


def main(options):
    random, nodes, count = Random(1), options.sized(NODES, 9), options.sized(PODS)
    pods = [shape(pod_manifest("p", random.randint(100, 4000), random.randint(128, 16384))) for _ in range(count)]
    print(f"{count:,} pods on {nodes:,} nodes.\n")
    print("| Strategy | Nodes scored | Time a pod | Got a best node | Points short of the best, mean | Nodes used |")
    print("| --- | --- | --- | --- | --- | --- |")
    for strategy in ("LeastAllocated", "MostAllocated"):
        whole = None
        for percentage in (100, 50, 10, 5):
            profile = replace(Profile(), fit_strategy=strategy, percentage_of_nodes_to_score=percentage)
            time, lost, used = fill(profile, nodes, pods)
            whole = whole or time
            best = lost.count(0) / len(lost)
            print(f"| {strategy} | {percentage}% | {time / whole:.2f}x | {best:.0%} | {mean(lost):.1f} | {used:,} |")
