"""Cases after public bug reports against other schedulers. Each file's first comment gives the scene and its source."""

from pathlib import Path

import pytest

from tests.reports.support import PROFILES, cases, check, simulate

FOLDER = Path(__file__).with_name("reports")


@PROFILES
@pytest.mark.parametrize("name", cases(FOLDER))
def test_a_report_comes_out_right(name, profile):
    check(FOLDER, name, profile)


@PROFILES
@pytest.mark.parametrize("seed", range(5))
def test_a_same_rack_gang_runs_in_the_one_empty_rack(seed, profile):
    result = simulate(FOLDER, "same-rack-gang", "--seed", str(seed), "--until", "30m", *profile)
    assert {pod["node"] for pod in result["pods"] if pod["name"].startswith("train")} == {f"r7-{i}" for i in range(8)}
