"""What the history commands refuse, and how they write CSV."""

import asyncio
import csv
import io

import pytest

from moorage.cli.output import csv_text
from moorage.model.errors import BadInput, Unavailable
from tests.auditor.scenario import Commands
from tests.bus.helpers import administering
from tests.query.support import moorage


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("audit --bus memory", "only Kafka keeps"),
        ("usage", "only Kafka keeps"),
        ("run auditor", "the auditor needs the history that only Kafka keeps"),
        ("run accountant --bus memory", "the accountant needs"),
        ("audit deployment/web", "only pod/NAME, job/NAME, group/NAME and node/NAME"),
        ("audit --type admited", "'admited' is none of accounted, admitted, bound"),
        ("audit --since yesterday", "--since: 'yesterday' is neither a duration"),
        ("audit --since 0001-01-01T00:00:00+05:00", "--since: .* is neither a duration"),
        ("audit --since 1h --until 2h", "--since is later than --until"),
        ("audit --follow --until 1h", "not both"),
        ("usage --by team", "'team' is none of queue, namespace, flavor, day"),
        ("usage --from 2026-03-01T12:00", "kept by the day"),
        ("usage --from 2026-03-02 --to 2026-03-01", "is later than --to"),
        ("get queues --bus kafka://127.0.0.1:1 --kubeconfig file", "not both"),
    ],
)
def test_bad_input_is_named(command, error):
    with pytest.raises(BadInput, match=error):
        moorage(*command.split())


@pytest.mark.parametrize("command", ["audit", "usage", "explain", "get queues"])
async def test_a_missing_topic_is_named_and_not_created(command, kafka, prefix, tmp_path):
    with pytest.raises(Unavailable, match=f"there is no topic {prefix}.*topicPrefix"):
        await asyncio.to_thread(Commands(kafka, prefix, tmp_path).moorage, *command.split())

    async with administering(kafka) as admin:
        assert [topic for topic in await admin.list_topics() if topic.startswith(prefix)] == []


@pytest.mark.parametrize(
    "command", ["audit", "usage", "export --since=1h", "topics", "release", "get queues", "explain"]
)
def test_the_configuration_comes_from_the_variable_that_run_reads(command, monkeypatch, tmp_path):
    first = tmp_path / "with space.yaml"
    first.write_text("{apiVersion: moorage.dev/v1, kind: Configuration}")
    monkeypatch.setenv("MOORAGE_CONFIG", f"{first}:{tmp_path / 'absent.yaml'}")

    with pytest.raises(BadInput, match=r"absent\.yaml"):
        moorage(*command.split())


def test_text_stays_text_in_csv():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"]
    plain = ['say "hi"', "two\nlines", "a,b", "007", "größe"]

    [row] = csv.reader(io.StringIO(csv_text([[*formulas, *plain, 1.5]])), quoting=csv.QUOTE_NONNUMERIC)

    assert row == [*(f"'{text}" for text in formulas), *plain, 1.5]
