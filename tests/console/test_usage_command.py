"""`moorage usage --console`. test_live.py shows that Kafka gives the same answer."""

import csv
import io
import json

import pytest
import yaml

from moorage.cli import usage_sources
from moorage.model.errors import BadInput, Unavailable
from tests.console.support import GPU, USER, archive_of, serving
from tests.query.support import moorage, rows

DAYS = "--from=2024-01-01", "--to=2024-01-02"


def kubeconfig(path, **user):
    parts = {"cluster": {"server": "https://127.0.0.1:1"}, "user": user}
    parts["context"] = {"cluster": "c", "user": "c", "namespace": "vision"}
    path.write_text(json.dumps({"current-context": "c"} | {f"{k}s": [{"name": "c", k: v}] for k, v in parts.items()}))
    return f"--kubeconfig={path}"


@pytest.fixture(scope="module")
def served(recorded):
    with serving(recorded.snapshot(), recorded.archive()) as served:
        yield served


@pytest.fixture
def usage(served, tmp_path):
    def printed(*options, user="vision"):
        own = kubeconfig(tmp_path / "kubeconfig", token=f"token-of-{user}")
        return moorage("usage", *DAYS, f"--console={served.url}", own, *options).stdout

    return printed


def test_it_takes_the_token_and_the_namespace_from_the_kubeconfig(usage, served):
    expected = served.get(f"namespaces/vision/usage?by=queue,label:{USER}")["usage"]
    by = "--by=Queue", f"--by=label:{USER}"
    assert json.loads(usage(*by, "-ojson"))["usage"] == yaml.safe_load(usage(*by, "-oyaml"))["usage"] == expected
    heading, first, _ = csv.reader(io.StringIO(usage(*by, "-ocsv")), quoting=csv.QUOTE_NONNUMERIC)
    assert heading == ["queue", f"label:{USER}", "cpu hours", f"{GPU} hours", "cost"]
    assert first == ["vision", "chen", *expected[0]["hours"].values(), expected[0]["cost"]]
    assert [each[:2] for each in rows(usage(*by))] == [
        ["CLUSTERQUEUE", USER.upper()],
        *(["vision", e] for e in ("chen", "dev")),
    ]
    assert rows(usage("--by=label:absent"))[1][0] == "<none>"


def test_all_pages_are_read(usage, served, monkeypatch):
    monkeypatch.setattr(usage_sources, "PAGE_ROWS", 7)
    by = "label:absent,workload,day"
    whole = served.get(f"usage?by={by}")["usage"]
    assert json.loads(usage("-A", f"--by={by}", "-ojson", user="admin"))["usage"] == whole
    assert len(whole) > 21


def test_a_token_file_needs_no_kubeconfig_and_an_option_wins_over_a_variable(served, tmp_path, monkeypatch):
    (token := tmp_path / "token").write_text("token-of-robotics\n")
    monkeypatch.setenv("MOORAGE_TOKEN_FILE", str(token))
    monkeypatch.setenv("MOORAGE_BUS", "memory")
    assert rows(moorage("usage", *DAYS, "-n", "robotics", f"--console={served.url}").stdout)[1][0] == "robotics"


def test_it_passes_on_what_the_console_cannot_count(recorded, tmp_path):
    with serving(recorded.snapshot(), archive_of(recorded.events, {})) as served:
        own = kubeconfig(tmp_path / "kubeconfig", token="token-of-vision")
        result = moorage("usage", "--from=2023-12-30", "--by=workload", f"--console={served.url}", own)
    assert "known only from 2024-01-01" in result.stderr
    assert "the auditor is behind" in result.stderr


@pytest.mark.parametrize(
    ("options", "user", "error", "saying"),
    [
        (["-A"], "vision", Unavailable, "answered 403: vision may not list Jobs in all namespaces"),
        (["-n", "robotics"], "vision", Unavailable, "may not list Jobs in namespace robotics"),
        ([], "stranger", Unavailable, "answered 401"),
        (["-n", "../x"], "vision", BadInput, "not the name of a namespace"),
        (["--by=label:"], "vision", BadInput, "--by: 'label:' is none of"),
        (["--bus=kafka://127.0.0.1:1"], "vision", BadInput, "--bus or --console, not both"),
        (["--console=http://console.invalid"], "vision", BadInput, "would reach console.invalid unencrypted"),
        (["--console=https://ann:secret@console.invalid"], "vision", BadInput, "with no user, password or query$"),
        (["--token-file=absent"], "vision", BadInput, "cannot read absent: No such file"),
        (["--console-ca=absent"], "vision", BadInput, "cannot use absent"),
    ],
)
def test_a_refusal_names_its_cause(usage, options, user, error, saying):
    with pytest.raises(error, match=saying):
        usage(*options, user=user)


def test_a_kubeconfig_with_no_token_is_refused(served, tmp_path):
    with pytest.raises(BadInput, match=r"takes a bearer token.*give --token-file"):
        moorage("usage", f"--console={served.url}", kubeconfig(tmp_path / "kubeconfig"))
