"""A record is one line, whatever it holds."""

import json
import logging
import os
import subprocess

import pytest

from moorage.cli.logs import Json, Text
from tests.pipeline.world import scenario
from tests.rig.moorage import PROGRAM, bytecode_cache
from tests.simulator.support import node, pod

AWKWARD = 'a\nerror: forged\r\x1b[2J\u2028 "b"=船 %s'


def record(message, fields, error=None):
    exc_info = error and (type(error), error, None)
    return logging.makeLogRecord(
        {"name": "moorage.x", "levelname": "WARNING", "msg": message, "fields": fields, "exc_info": exc_info}
    )


@pytest.mark.parametrize("formatter", [Text(), Json("binder")])
def test_a_users_text_cannot_break_a_line(formatter):
    assert formatter.format(record(AWKWARD, {"workload": AWKWARD}, ValueError(AWKWARD))).isprintable()


def test_json_gives_the_text_back_and_keeps_its_own_fields():
    line = json.loads(Json("binder").format(record(AWKWARD, {"message": "why"}, ValueError(AWKWARD))))

    assert (line["level"], line["service"], line["msg"], line["message"]) == ("warning", "binder", AWKWARD, "why")
    assert line["exception"] == f"ValueError: {AWKWARD}"


def test_text_quotes_what_could_be_taken_for_another_field():
    line = Text().format(record("decide", {"nodes": ("a", "b"), "message": 'x node="y"'}))

    assert line == r'warning: decide nodes=a,b message="x node=\"y\""'


@pytest.mark.parametrize(
    ("level", "expected"), [("INFO", []), ("DEBUG", ["watch", "nominate", "score", "decide", "Bind"])]
)
def test_decisions_are_logged_at_debug_without_tracing(caplog, level, expected):
    caplog.set_level(level, "moorage")

    @scenario(node("n"), pod("p"))
    async def _(world):
        world.start()
        await world.settle()

    told = [each.message for each in caplog.records if getattr(each, "fields", {}).get("workload") == "pod/default/p"]
    assert sorted(told) == sorted(expected)


def test_the_error_that_stops_a_run_is_json_too():
    env = os.environ | bytecode_cache() | {"MOORAGE_LOG_FORMAT": "json"}
    done = subprocess.run([PROGRAM, "run", "binder", "--bus=nats"], capture_output=True, text=True, env=env)

    line = json.loads(done.stderr)
    assert (done.returncode, line["level"], line["service"]) == (2, "error", "binder")
    assert "nats" in line["msg"]
