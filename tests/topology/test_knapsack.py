"""The knapsack, on trees too deep and too wide for the oracle, against a plain recursion with no shortcut."""

from functools import cache
from itertools import groupby
from random import Random

import pytest

from moorage.events.facts import Node
from moorage.placement.index.domains import Tree
from moorage.placement.index.node_table import NodeTable
from moorage.solver import fewest_domains
from moorage.solver.fewest_domains import Knapsack, Packing


def price_of(paths, busy, depth):
    domains = [{path[:length] for path in paths} for length in range(1, depth + 1)]
    return *map(len, domains), *(len(each - busy) for each in domains)


def least_price(tree, packing, busy):
    """By trying every share for each child in turn."""
    rooms, free = dict(zip(tree.paths, packing.room, strict=True)), (0,) * (2 * tree.depth)

    @cache
    def of_domain(path, pods):
        if not pods:
            return free
        if pods % packing.slices.get(len(path), 1) or pods > rooms.get(path, pods):
            return None
        children = tuple(sorted({each[: len(path) + 1] for each in tree.paths if each[: len(path)] == path}))
        inside = free if path in rooms else of_all(children, pods)
        own = [0] * (2 * tree.depth)
        if path:
            own[len(path) - 1], own[tree.depth + len(path) - 1] = 1, path not in busy
        return added(own, inside)

    @cache
    def of_all(children, pods):
        if not children:
            return None if pods else free
        ways = (added(of_domain(children[0], share), of_all(children[1:], pods - share)) for share in range(pods + 1))
        return min(filter(None, ways), default=None)

    return of_domain((), packing.pods)


def added(one, other):
    return one and other and tuple(map(sum, zip(one, other, strict=True)))


@pytest.mark.parametrize("exact", [2**53, 50], ids=["in one number", "in several"])
@pytest.mark.parametrize("seed", range(40))
def test_its_price_is_the_least(monkeypatch, seed, exact):
    monkeypatch.setattr(fewest_domains, "_EXACT", exact)
    random, table = Random(seed), NodeTable()
    levels = tuple("abcde"[: random.randint(1, 5)])
    for index in range(random.randint(10, 50)):
        table.put(Node(id=f"n{index}", allocatable={}, labels={each: random.choice("xyyz") for each in levels}))
    tree = Tree(table, levels)
    room = [random.choice((0, 1, 2, 3, 5, 8, 8)) for _ in tree.paths]
    tenants = [int(each < 8 and random.random() < 0.8) for each in room]
    size, level = random.choice((1, 1, 2, 3)), random.randint(1, tree.depth)
    packing = Packing(size * random.randint(1, 40 // size), room, tenants, slices={level: size})
    held = (path for path, count in zip(tree.paths, tenants, strict=True) if count)
    busy = {path[:length] for path in held for length in range(1, tree.depth + 1)}

    packed = Knapsack(tree, packing).solve()

    assert (packed and price_of(packed.paths, busy, tree.depth)) == least_price(tree, packing, busy)
    if packed:
        assert len(packed.paths) == packing.pods
        assert all(len(list(same)) <= room[tree.offsets[path[-1]]] for path, same in groupby(packed.paths))
        assert all(
            packed.paths[at][:level] == packed.paths[at + size - 1][:level] for at in range(0, packing.pods, size)
        )
