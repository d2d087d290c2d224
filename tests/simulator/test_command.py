"""`moorage simulate` as a process."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from moorage.cli.output import table
from tests.devices.limits import TOO_MANY_CLAIMS
from tests.simulator.support import controller, deployment, flavor, node, pod, queues, write

COMMAND = [str(Path(sys.executable).with_name("moorage")), "simulate"]
QUICKSTART = str(Path(__file__).parents[2] / "examples" / "quickstart.yaml")


def run(*arguments, stdin="", **environment):
    env = os.environ | environment
    return subprocess.run([*COMMAND, *arguments], input=stdin, env=env, capture_output=True, text=True, check=False)


def test_the_quickstarts_tables_lead_with_the_summary_and_show_borrowing_a_preemption_and_a_misfit():
    done = run(QUICKSTART)
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    rows = [line.split() for line in lines]
    assert ["default", "too-big", "Pending", "-", "[1]"] in rows
    assert any(line.startswith("[1] 0/2 nodes are available: 1 Insufficient memory") for line in lines)
    assert ["research", "job/train", "Finished", "research", "a100", "1", "40m30s", "1"] in rows
    assert ["research", "0s/0s/0s", "0", "1", "Preempted", "a100", "nvidia.com/gpu", "4", "145%", "4/4.7"] in rows
    assert lines[:3] == [
        "Nothing more happens after 1h40m30s. Nodes: 2. Pods: 1 pending, 3 succeeded, 1 preempted.",
        "Workloads: 3 finished.",
        "GPU-hours lost to evictions: 1.4.",
    ]


def test_the_quickstarts_story_fits_one_screen():
    lines = run("--story", QUICKSTART).stdout.splitlines()
    told = [line.removeprefix(" " * 11) if line.startswith(" ") else " ".join(line.split(maxsplit=1)) for line in lines]
    assert len(lines) <= 24
    assert {
        "research's job/train starts, borrowing 4 GPUs that other queues are not using.",
        "pod/too-big waits: no node can take it (1 Insufficient memory, 1 node(s) had untolerated taint(s)).",
        "10m product's job/evaluate arrives and asks for 4 GPUs, for at most 1h.",
        "research's job/train is stopped, to give what it borrowed to product's job/evaluate.",
        "research's job/train gets a reservation, and will start by 1h11m.",
        "research's job/debug starts, ahead of research's job/train.",
        "1h40m30s research's job/train finishes.",
    } <= set(told)


def test_json_and_yaml_say_the_same():
    as_json = run(QUICKSTART, "--until", "20m", "-o", "json")
    as_yaml = run("-", "--until", "20m", "-o", "yaml", stdin=Path(QUICKSTART).read_text())
    assert yaml.safe_load(as_yaml.stdout) == json.loads(as_json.stdout)
    assert json.loads(as_json.stdout)["summary"]["workloads"] == {"Pending": 1, "Admitted": 2, "Finished": 0}


def test_the_seed_alone_decides_the_bytes(tmp_path):
    path = write(
        tmp_path / "cluster.json",
        [node(f"n{n}", zone=f"z{n % 3}") for n in range(12)],
        [flavor("f"), *queues("q", {"f": {"cpu": 5, "memory": "9Gi"}})],
        deployment("web", 30),
        controller("DaemonSet", "agent"),
        controller("Job", "batch", {"parallelism": 5, "completions": 20}, runtime="70s"),
        pod("queued", 1, "1Gi", queue="q", copies=15, runtime="1m"),
        pod("urgent", 2, priority=5, copies=4, submit="90s", runtime="1m"),
    )
    first, again, other = (
        run(path, "-o", "json", "--seed", seed, PYTHONHASHSEED=hashes).stdout
        for seed, hashes in (("1", "1"), ("1", "2"), ("2", "1"))
    )
    assert json.loads(first)["summary"]["pods"]["Preempted"] > 0
    assert first == again != other


@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["missing.yaml"], "", "missing.yaml"),
        (["-"], json.dumps(pod("p", "lots")), "lots"),
        (["-"], json.dumps(pod("p", submit="1h", spec={"priorityClassName": "nope"})), "priorityClassName"),
        ([QUICKSTART, "--until", "soon"], "", "--until"),
        ([QUICKSTART, "--default-runtime", "5"], "", "--default-runtime"),
        ([QUICKSTART, "--config", "missing.yaml"], "", "missing.yaml"),
        ([QUICKSTART, "--story", "-o", "json"], "", "--story"),
        ([QUICKSTART, "-o", "xml"], "", "xml"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(arguments, stdin, cause):
    done = run(*arguments, stdin=stdin)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_what_is_unsupported_is_refused_or_else_listed_on_standard_error(tmp_path):
    path = write(
        tmp_path / "cluster.json", node("n"), pod("plain"), pod("dra", spec={"resourceClaims": TOO_MANY_CLAIMS})
    )
    assert run(path).returncode == 2
    done = run(path, "--skip-unsupported", "-o", "json")
    assert [each["name"] for each in json.loads(done.stdout)["pods"]] == ["plain"]
    assert "resource claims" in done.stderr


def test_a_long_run_shows_a_progress_bar_on_a_terminal():
    """Its input is held back until the bar appears, so the run is long on any machine."""
    screen, terminal = pty.openpty()
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen([*COMMAND, "-", "-o", "json"], stderr=terminal, **options) as process:
        os.close(terminal)
        shown = b""
        while b"Reading manifests" not in shown:
            shown += os.read(screen, 4096)
        process.stdin.write(Path(QUICKSTART).read_bytes())
        process.stdin.close()
        # Linux reports the end of a terminal as an error.
        with suppress(OSError):
            while os.read(screen, 4096):
                pass
        printed = process.stdout.read()
    os.close(screen)
    assert process.returncode == 0
    assert len(json.loads(printed)["pods"]) == 5


def test_a_table_aligns_wide_characters_and_spells_out_control_characters():
    rows = [("名前", "a"), ("\x1b[2J\n", "[red]b")]
    assert table(("NAME", "NOTE"), rows).splitlines() == ["NAME        NOTE", "名前        a", r"\x1b[2J\n   [red]b"]
