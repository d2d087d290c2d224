"""What `--report` does to files. The page itself is tested in a browser."""

import pytest

from moorage.model.errors import BadInput
from moorage.simulator import simulation
from tests.simulator.support import node, pod, simulate


@pytest.mark.parametrize(
    ("name", "problem"),
    [("missing/page.html", "No such file"), ("folder.html", "Is a directory"), ("cluster.yaml", "does not end in")],
)
def test_a_bad_path_is_refused_before_anything_is_simulated(tmp_path, monkeypatch, name, problem):
    (tmp_path / "folder.html").mkdir()
    monkeypatch.setattr(simulation, "Simulation", None)

    with pytest.raises(BadInput, match=problem):
        simulate(node("n"), report=str(tmp_path / name))


def test_a_failed_run_leaves_the_folder_as_it_was(tmp_path):
    (tmp_path / "old.html").write_text("old")

    for name in ("old.html", "new.html"):
        with pytest.raises(BadInput):
            simulate(node("n", "many"), report=str(tmp_path / name))

    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"old.html": "old"}


def test_a_report_changes_no_result_and_nothing_is_recorded_without_one(tmp_path, monkeypatch):
    reported = simulate(node("n"), pod("p"), report=str(tmp_path / "page.html"))
    monkeypatch.setattr(simulation, "Recording", None)

    assert simulate(node("n"), pod("p")) == reported
    assert "Plotly" in (tmp_path / "page.html").read_text()
