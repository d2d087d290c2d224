"""The worked example in docs/flavors.md, read from the page and run through `moorage simulate`."""

from pathlib import Path

import pytest

from tests.quota.support import queue, tiered
from tests.simulator.support import by_name, flavor, job, node, simulate

PAGE = Path(__file__).parents[2] / "docs" / "flavors.md"


def table(heading):
    """The rows of the table that has this column."""
    (block,) = (block for block in PAGE.read_text().split("\n\n") if f"| {heading} |" in block)
    rows = [[cell.strip(" `") for cell in line.strip("|").split("|")] for line in block.splitlines()[2:]]
    assert rows
    return rows


def flavor_given(strategy, when_can_borrow="unset", priorities="none", cpu=8, without_nodes=()):
    rows = table("Nominal cpu")
    spec = {} if strategy == "unset" else {"flavorAssignmentStrategy": strategy}
    spec |= {} if when_can_borrow == "unset" else {"flavorFungibility": {"whenCanBorrow": when_can_borrow}}
    team = queue("team", {row[0]: {"cpu": row[1], "memory": row[2]} for row in rows}, cohort="all", **spec)
    result = simulate(
        [node(name, 64, "1Ti", labels={"pool": name}) for name, *_ in rows if name not in without_nodes],
        [
            flavor(name, nodeLabels={"pool": name}, costPerHour={"cpu": core, "memory": gib})
            for name, _, _, core, gib in rows
        ],
        queue("lender", {name: {"cpu": 64, "memory": "1Ti"} for name, *_ in rows}, cohort="all"),
        team if priorities == "none" else tiered(team, *map(int, priorities.split(","))),
        job("job", "team", cpu=cpu, memory="32Gi"),
    )
    return by_name(result["workloads"])["job"]["flavors"]["cpu"]


@pytest.mark.parametrize(("strategy", "when_can_borrow", "priorities", "expected"), table("The Job gets"))
def test_the_job_gets_the_flavor_that_the_page_says(strategy, when_can_borrow, priorities, expected):
    assert flavor_given(strategy, when_can_borrow, priorities) == expected


def test_a_flavor_without_nodes_gives_way_to_the_next_by_the_pages_figures():
    order = [row[0] for row in sorted(table("Largest"), key=lambda row: (float(row[3]), float(row[4])))]
    assert [flavor_given("MinimizeBorrowing", without_nodes=order[:index]) for index in range(len(order))] == order


def test_another_workload_is_cheapest_elsewhere():
    assert flavor_given("LowestCost", cpu=1) == "spare"
