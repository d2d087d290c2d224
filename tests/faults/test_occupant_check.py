"""A commit may place a pod in free room, and a preemptor in its victim's room, on one node."""

from contextlib import nullcontext

import pytest

from tests.faults.checks import Violation, commits
from tests.faults.checks.log import Commit
from tests.faults.checks.view import View


@pytest.mark.parametrize(
    ("plain", "preemptor", "fits"), [(2, 2, True), (3, 1, False), (2, 3, False)], ids=["both", "early", "too large"]
)
def test_only_the_preemptor_may_count_on_the_room_of_its_victim(plain, preemptor, fits):
    sizes = {"victim": 2, "preemptor": preemptor, "plain": plain}
    pods = {id: {"id": id, "shape": {"requests": {"cpu": cpu}}} for id, cpu in sizes.items()}
    pods["victim"]["node"] = "n"
    facts = {"node": {"n": {"labels": {}, "allocatable": {"cpu": 4}}}, "pod": pods}
    decisions = {
        "placement": {"preemptor": {"node": "n", "waitsFor": ["victim"]}, "plain": {"node": "n"}},
        "eviction": {"victim": {"preemptor": "preemptor"}},
    }
    with nullcontext() if fits else pytest.raises(Violation, match="too little cpu"):
        assert list(commits.check(Commit(View(facts), View(facts | decisions), 0))) == ["placement"] * 2
