"""`kubectl moorage` through the real kubectl, and completion in real shells."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.deploying.rights import allowed
from tests.live.objects import manifest
from tests.rig.install import kubernetes_programs, shell_programs
from tests.rig.process import free_port, wait_for
from tests.webhook.objects import QUEUE, inside, job, local_queue

pytestmark = pytest.mark.server

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The programs that installing the package makes."""
    folder = tmp_path_factory.mktemp("bin")
    for name, target in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"].items():
        module, function = target.split(":")
        (folder / name).write_text(f"#!{sys.executable}\nfrom {module} import {function}\n{function}()\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture
def run(scripts, tmp_path):
    """Runs a program with an empty home, and with no other variables than those given."""

    def run(*command, status=0, **env):
        env |= {"HOME": tmp_path, "PATH": os.pathsep.join(map(str, [scripts, kubernetes_programs(), os.defpath]))}
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stderr if status else done.stdout

    return run


def write_kubeconfig(path, current, base=None):
    """With a context for each of two namespaces, and one for a server that is down."""
    config = base or {"clusters": [], "users": []}
    config["clusters"].append({"name": "down", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}})
    contexts = {"in-a": ("rig", "a"), "in-b": ("rig", "b"), "down": ("down", "a")}
    config["contexts"] = [
        {"name": name, "context": {"cluster": cluster, "user": "admin", "namespace": namespace}}
        for name, (cluster, namespace) in contexts.items()
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config | {"current-context": current}))
    return path


@pytest.fixture(scope="module")
def plane(shared_control_plane):
    plane = shared_control_plane
    plane.kubectl("apply", "-f", ROOT / "k8s/base/crds.yaml")
    plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
    for name in "abc":
        plane.api.create(manifest("v1", "Namespace", name))
        plane.api.create(inside(name, job({QUEUE: "q"}, name=f"work-{name}", suspend=True)))
    return plane


@pytest.fixture
def kubeconfig(plane, tmp_path):
    return lambda name, current: write_kubeconfig(tmp_path / name, current, json.loads(plane.kubeconfig.read_text()))


@pytest.mark.parametrize(
    ("before", "after", "variable", "namespace"),
    [
        ("", "", "", "a"),
        ("", "", "missing:other:.kube/config", "b"),
        ("--kubeconfig other", "", ".kube/config", "b"),
        ("", "--context in-b", "", "b"),
        ("--context=in-a --kubeconfig=other", "", "", "a"),
        ("-n c --context in-b", "", "", "c"),
        ("-n=c", "", "", "c"),
        ("-nb", "--namespace=c", "", "c"),
    ],
)
def test_it_looks_where_kubectl_does(run, kubeconfig, before, after, variable, namespace):
    kubeconfig(".kube/config", "in-a")
    kubeconfig("other", "in-b")
    before, after = before.split(), after.split()
    ours = run("kubectl", "moorage", *before, "get", "workloads", *after, "-o=json", KUBECONFIG=variable)
    theirs = run("kubectl", *before, "get", "jobs", *after, "-o=jsonpath={..metadata.name}", KUBECONFIG=variable)
    assert [each["name"] for each in json.loads(ours)["workloads"]] == theirs.split() == [f"work-{namespace}"]


def test_a_context_chooses_the_server_too_and_moorage_alone_reads_no_default_file(run, kubeconfig):
    kubeconfig(".kube/config", "down")
    assert "cannot reach" in run("kubectl", "moorage", "explain", status=1)
    assert "work-b" in run("kubectl", "moorage", "explain", "job/work-b", "--context=in-b")
    assert "no cluster to connect to" in run("moorage", "explain", status=2)


def test_a_researcher_with_kubernetes_own_view_role_reads_her_queue_and_her_work(run, plane, tmp_path):
    plane.kubectl("apply", "-f", ROOT / "k8s/base/user-roles.yaml")
    plane.kubectl("create", "rolebinding", "alice", "--clusterrole=view", "--user=alice", "-n", "a")
    plane.api.create(inside("a", local_queue("q")))
    plane.start_controllers("clusterrole-aggregation")
    wait_for(
        lambda: allowed(plane.api, "alice", "list", "localqueues", group="moorage.dev", namespace="a"), 60, "her role"
    )
    config = json.loads(plane.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "alice"
    write_kubeconfig(tmp_path / ".kube/config", "in-a", config)

    (row,) = json.loads(run("kubectl", "moorage", "get", "workloads", "-o", "json"))["workloads"]
    assert (row["name"], row["clusterQueue"]) == ("work-a", "shared")
    assert "namespace b" in run("kubectl", "moorage", "get", "workloads", "-n", "b", status=1)


def test_what_cannot_be_used_is_refused_by_name(run, tmp_path):
    missing = f"cannot read kubeconfig {tmp_path}/.kube/config"
    assert missing in run("kubectl", "moorage", "get", "queues", status=2)
    # In a pod, the account must not stand in for a context.
    assert missing in run("kubectl-moorage", "--context=x", "explain", status=2, KUBERNETES_SERVICE_HOST="127.0.0.1")
    write_kubeconfig(tmp_path / ".kube/config", "down")
    assert "no context named nowhere" in run("kubectl", "moorage", "get", "queues", "--context=nowhere", status=2)
    assert "No such option: --context" in run("kubectl", "moorage", "--context=down", "audit", status=2)
    assert "requires an argument" in run("kubectl", "moorage", "-n", status=2)


def test_its_help_and_version(run):
    assert run("kubectl", "moorage", "--version") == run("moorage", "--version")
    text = run("kubectl", "moorage", "get", "--help")
    assert text.startswith("Usage: kubectl moorage get")
    assert "--context NAME" in text
    assert "~/.kube/config" in text
    assert "completion" not in run("kubectl", "moorage", "--help")


@pytest.mark.parametrize(
    ("words", "offers"),
    [
        (["exp"], ["explain", "export"]),
        (["-n", "a", "get", ""], ["queues", "workloads"]),
        (["get", "queues", "--cont"], ["--context"]),
        (["get", "queues", "--output=j"], ["json"]),
        (["--context", "in"], ["in-a", "in-b"]),
        (["explain", "--context", ""], ["down", "in-a", "in-b"]),
        (["explain", "--kubeconfig", "missing", "--context", ""], []),
        (["explain", "-f", "it's "], []),
    ],
)
def test_kubectl_completes_it(run, tmp_path, words, offers):
    write_kubeconfig(tmp_path / ".kube/config", "down")
    *lines, directive = run("kubectl", "__complete", "moorage", *words).splitlines()
    assert sorted(line.partition("\t")[0] for line in lines) == offers
    assert directive == (":4" if offers else ":0")


@pytest.mark.parametrize(
    ("shell", "script"),
    [
        (
            "bash",
            "source <(moorage completion bash); COMP_WORDS=(moorage get wor); COMP_CWORD=2; "
            'read -a spec < <(complete -p moorage); ${spec[-2]} moorage; echo "${COMPREPLY[@]}"',
        ),
        (
            "zsh",
            # Only a terminal's line editor may call _arguments, so this one prints what it would offer.
            "autoload compinit; compinit -uD; source <(moorage completion zsh); _arguments() { print -r -- $@ }; "
            "words=(moorage get wor); CURRENT=3; $_comps[moorage]",
        ),
        ("fish", "moorage completion fish | source; complete -C 'moorage get wor'"),
    ],
)
def test_each_shell_completes_moorage(run, shell, script):
    offered = run(shell if shell == "bash" else shell_programs() / shell, "-c", script)
    assert "workloads" in offered
    assert "queues" not in offered


@pytest.mark.parametrize("command", [["kubectl-moorage", "--help"], ["kubectl_complete-moorage", "--context", ""]])
def test_neither_program_imports_anything_slow_to_start(scripts, tmp_path, command):
    arguments = [sys.executable, "-X", "importtime", scripts / command[0], *command[1:]]
    done = subprocess.run(arguments, env={"HOME": tmp_path}, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in modules
    assert modules.isdisjoint({"aiohttp", "aiokafka", "faust", "kubernetes_asyncio", "numpy"})
