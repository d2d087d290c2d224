"""Both builds of the kernel against a few obvious lines of Python."""

import importlib
import math
from array import array
from collections import Counter
from fractions import Fraction
from itertools import accumulate

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from moorage.placement.kernel import baseline
from moorage.placement.reasons import Reason

BUILDS = ["baseline", "avx2"] if baseline.has_avx2() else ["baseline"]
SHORT = Reason("short")

amounts = st.one_of(st.integers(0, 12), st.integers(0, 2**42))


@pytest.fixture(scope="module", params=BUILDS)
def kernel(request):
    return importlib.import_module(f"moorage.placement.kernel.{request.param}")


@st.composite
def resources(draw):
    """For each resource: what is used and allocatable on each node, what the pod asks, and its weight."""
    nodes = draw(st.integers(1, 21))
    column = st.lists(amounts, min_size=nodes, max_size=nodes)
    return draw(st.lists(st.tuples(column, column, amounts, st.integers(1, 100)), min_size=1, max_size=4))


def demands(kernel, resources):
    return [kernel.Demand(array("d", used), array("d", limit), amount) for used, limit, amount, _ in resources]


def sweep_of(kernel, nodes):
    sweep = kernel.Sweep(nodes, array("i", [0] * nodes))
    sweep.narrow([])
    return sweep


def by_node(resources):
    """For each node: (used with the pod, allocatable, weight) of each resource that it has."""
    rows = range(len(resources[0][0]))
    return [
        [(used[r] + amount, limit[r], weight) for used, limit, amount, weight in resources if limit[r]] for r in rows
    ]


@given(resources())
@settings(deadline=None)
def test_fit_refuses_exactly_the_nodes_without_room(kernel, resources):
    nodes = len(resources[0][0])
    filters = [kernel.Insufficient(SHORT, demand) for demand in demands(kernel, resources)]
    fits = [all(used[row] + amount <= limit[row] for used, limit, amount, _ in resources) for row in range(nodes)]
    sweep = sweep_of(kernel, nodes)
    assert [sweep.accepts(filters, row) for row in range(nodes)] == fits
    sweep.narrow(filters)
    assert sorted(sweep.best([], 32, 0)) == [row for row in range(nodes) if fits[row]]


@given(resources(), st.booleans())
@settings(deadline=None)
def test_allocation_is_integer_arithmetic(kernel, resources, packing):
    def expected(node):
        points = [(min(u, a) if packing else max(a - u, 0)) * 100 // a * weight for u, a, weight in node]
        return sum(points) // sum(weight for *_, weight in node) if node else 0

    score = kernel.Allocation(demands(kernel, resources), [weight for *_, weight in resources], packing)
    assert list(sweep_of(kernel, len(resources[0][0])).points(score, 1).values()) == list(
        map(expected, by_node(resources))
    )


@given(resources())
@settings(deadline=None)
def test_balance_rounds_as_floats_do_in_go(kernel, resources):
    def expected(node):
        shares = [min(used / limit, 1.0) for used, limit, _ in node]
        deviation = 0.0
        if len(shares) == 2:
            deviation = abs((shares[0] - shares[1]) / 2)
        elif len(shares) > 2:
            # Not sum(), which is more exact than Go from Python 3.12 on.
            *_, total = accumulate(shares)
            *_, squares = accumulate((share - total / len(shares)) * (share - total / len(shares)) for share in shares)
            deviation = math.sqrt(squares / len(shares))
        return int((1 - deviation) * 100)

    score = kernel.Balance(demands(kernel, resources))
    assert list(sweep_of(kernel, len(resources[0][0])).points(score, 1).values()) == list(
        map(expected, by_node(resources))
    )


def test_shares_of_eight_and_six_tenths_score_89(kernel):
    score = kernel.Balance(demands(kernel, [([8], [10], 0, 1), ([6], [10], 0, 1)]))
    assert sweep_of(kernel, 1).points(score, 1) == {0: 89}


@given(st.lists(st.integers(0, 100), min_size=1, max_size=150), st.integers(1, 8), st.integers(0, 2**32 - 1))
@settings(deadline=None)
def test_the_best_nodes_come_first(kernel, points, wanted, seed):
    best = sweep_of(kernel, len(points)).best([(kernel.Ramp(array("d", points), 0, 100), 3)], wanted, seed)
    assert [points[row] for row in best] == sorted(points, reverse=True)[:wanted]
    assert len(set(best)) == len(best)


def test_ties_are_broken_evenly(kernel):
    sweep = sweep_of(kernel, 10)
    wins = Counter(sweep.best([], 1, seed * 2654435761 % 2**32)[0] for seed in range(10_000))
    assert all(850 < wins[row] < 1150 for row in range(10))


@given(st.lists(st.integers(0, 9)))
def test_each_chosen_node_is_named_once_and_in_order(kernel, rows):
    names = [f"node-{row}" for row in range(10)]
    assert kernel.named(rows, names) == [names[row] for row in dict.fromkeys(rows)]
    for missing in (-1, 10):
        with pytest.raises(IndexError):
            kernel.named([*rows, missing], names)


def test_a_column_of_the_wrong_type_or_length_is_refused_and_never_read(kernel):
    with pytest.raises(ValueError, match="type 'i'"):
        kernel.Marked(SHORT, array("d", [0.0]))
    with pytest.raises(ValueError, match="shorter than the node table"):
        sweep_of(kernel, 4).narrow([kernel.Marked(SHORT, array("i", [0]))])
    with pytest.raises(IndexError):
        sweep_of(kernel, 4).accepts([], 4)


@given(st.integers(1, 700), st.integers(1, 200), st.integers(1, 32), st.randoms(use_true_random=True))
@settings(deadline=None)
def test_the_best_are_found_among_many_however_they_are_spaced(kernel, nodes, spacing, wanted, random):
    points = [random.randint(0, 50) + 50 * (row % spacing == 0) for row in range(nodes)]
    refused = [random.random() < 0.3 for _ in points]
    sweep = sweep_of(kernel, nodes)
    sweep.narrow([kernel.Marked(SHORT, array("i", refused))])
    best = sweep.best([(kernel.Ramp(array("d", points), 0, 100), 1)], wanted, random.getrandbits(32))
    feasible = {row: points[row] for row in range(nodes) if not refused[row]}
    assert [feasible.pop(row) for row in best] + sorted(feasible.values(), reverse=True) == sorted(
        (each for each, out in zip(points, refused, strict=True) if not out), reverse=True
    )
    assert len(best) == wanted or not feasible


@given(st.integers(1, 200), st.integers(1, 6), st.integers(0, 9), st.booleans(), st.randoms(use_true_random=True))
@settings(deadline=None)
def test_topology_spread_counts_only_the_domains_of_nodes_that_are_scored(kernel, nodes, zones, most, by_node, random):
    pods, domain = ([random.randint(0, top) for _ in range(nodes)] for top in (most, zones))
    refused, ignored = ([random.random() < share for _ in range(nodes)] for share in (random.random(), 0.1))
    scored = [row for row in range(nodes) if not (refused[row] or ignored[row])]
    scale = math.log((len(scored) if by_node else len({domain[row] for row in scored})) + 2)

    def crowding(row):
        near = pods[row] if by_node else sum(n for n, zone in zip(pods, domain, strict=True) if zone == domain[row])
        return int(near * scale + 0.5) if domain[row] else 0

    raw = {row: crowding(row) for row in scored}
    low, high = min(raw.values(), default=0), max(raw.values(), default=0)
    expected = {row: 100 * (high + low - each) // high if high else 100 for row, each in raw.items()}
    counts = kernel.DomainCounts(array("i", pods), array("i", domain), zones + 1)
    sweep = sweep_of(kernel, nodes)
    sweep.narrow([kernel.Marked(SHORT, array("i", refused))])
    points = sweep.points(kernel.TopologySpread([(counts, 1)], [by_node], array("i", ignored)), 1)
    assert points == {row: expected.get(row, 0) for row in range(nodes) if not refused[row]}


@given(resources(), st.lists(st.integers(0, 2), min_size=21, max_size=21), st.lists(st.booleans(), min_size=21))
@example([([0, 0, 0], [8, 8, 8], 1, 1)], [0, 1, 0], [False, False, True])
@settings(deadline=None)
def test_best_fit_ranks_the_nodes_that_stated_scores_like_most(kernel, resources, liking, refused):
    def free(row):
        return sum(Fraction(limit[row] - used[row]) + Fraction(not used[row], 4) for used, limit, _, _ in resources)

    resources = resources[:1] * 2 if len(resources) == 1 else resources[:2]
    nodes = len(resources[0][0])
    feasible = [row for row in range(nodes) if not refused[row]]
    rows = [row for row in feasible if all(used[row] + amount <= limit[row] for used, limit, amount, _ in resources)]
    if rows != feasible or len(set(map(free, rows))) > 1:
        rows = [row for row in rows if liking[row] == max(liking[each] for each in feasible)]
    more = {row: free(row) - min(map(free, rows)) for row in rows}
    expected = {row: max(int(50 - 5 * more[row]), 0) if more[row] else 100 for row in rows}

    sweep = sweep_of(kernel, nodes)
    sweep.narrow([kernel.Marked(Reason("never", hopeless=True), array("i", refused))])
    score = kernel.BestFit(demands(kernel, resources), [(kernel.Ramp(array("d", liking), 0, 100), 1)])
    assert sweep.points(score, 3) == {row: 3 * expected.get(row, 0) for row in feasible}
