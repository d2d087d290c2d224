"""The two reports that neither of Kueue's strategies gets right, with their queues set to Backfill."""

from pathlib import Path

from tests.reports.support import PROFILES, simulate
from tests.simulator.support import by_name


def starts(name, *arguments):
    found = by_name(simulate(Path(__file__).parent, name, *arguments)["workloads"])
    return {name: each["admittedAt"] for name, each in found.items()}


@PROFILES
def test_a_short_job_starts_at_once_and_the_head_no_later(profile):
    assert starts("short-job-behind-a-head", *profile) == {"running": 0, "hero": 10 * 3600, "five-minutes": 120}


@PROFILES
def test_a_large_job_starts_once_the_jobs_that_it_found_running_have_ended(profile):
    assert starts("large-job-starves", "--until", "1d", *profile)["hero"] == 150 * 60
