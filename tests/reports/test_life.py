"""Scenes from the life of a shared cluster, most of them after public bug reports against other schedulers."""

from pathlib import Path

import pytest

from tests.reports.support import PROFILES, cases, check

FOLDER = Path(__file__).with_name("life")


@PROFILES
@pytest.mark.parametrize("name", cases(FOLDER))
def test_a_report_comes_out_right(name, profile):
    check(FOLDER, name, profile)
