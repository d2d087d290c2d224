"""The CPU time and peak memory of each command from each source, on one input and on another ten times its size."""

import os
import subprocess
from contextlib import contextmanager
from functools import partial
from select import select

from moorage.manifests.yaml_writer import write_yaml
from tests.benchmarks import command_inputs as inputs
from tests.benchmarks.meters import cpu_seconds, mebibytes, wait_quiet
from tests.benchmarks.options import table
from tests.benchmarks.planes import create
from tests.console.support import USER, archive_of, serving
from tests.rig import reaper
from tests.rig.kafka import Kafka
from tests.rig.kubernetes import ControlPlane
from tests.rig.moorage import PROGRAM, Moorage, bytecode_cache
from tests.rig.process import free_port, run
from tests.rig.webhook import Impersonating, install_webhook, wait_answering
from tests.simulator.support import job, pod, write

# Of the smaller input.
TEAMS, PODS, QUEUES = 4, 1000, 30
NODES, ANSWERS = 1000, 500
ASKING = (
    "get queues",
    "get workloads -A",
    "get workloads -A -o json",
    "get workloads -A -o yaml",
    "get workloads -n team-0",
    "explain -A",
    "explain job/run-240 -n team-0",
)
TEAMS_HAVE = f"teams, each with a queue, {inputs.RACK} nodes, {inputs.SERVERS} running pods and {inputs.JOBS} Jobs"


def measure(*arguments):
    """One run, from the start of the process to its end. What it prints is counted and dropped."""
    command, errors = [PROGRAM, *arguments], reaper.scratch_directory() / "errors"
    printed = peak = 0
    with (
        errors.open("w") as stderr,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, env=os.environ | bytecode_cache()) as child,
    ):
        while True:
            # The peak that wait4 reports would include this process's own.
            peak = max(peak, mebibytes(child))
            if select([child.stdout], [], [], 0.02)[0]:
                if not (chunk := os.read(child.stdout.fileno(), 2**20)):
                    break
                printed += len(chunk)
        _, status, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0, errors.read_text()
    assert printed
    return {"cpu": used.ru_utime + used.ru_stime, "peak": peak, "printed": printed}


def each_of(commands, *source, suffix=""):
    return {f"`{command}`{suffix}": partial(measure, *command.split(), *source) for command in commands}


def as_json(objects):
    return write(reaper.scratch_directory() / "cluster.json", objects)


def as_yaml(objects):
    (path := reaper.scratch_directory() / "cluster.yaml").write_text(write_yaml(objects))
    return str(path)


@contextmanager
def pods(count, options):
    nodes = options.sized(NODES, 3)
    whole, tenth = (as_json(inputs.different_pods(each, nodes)) for each in (count, count // 10 + 1))
    yield {
        **each_of(("explain -A", "explain -A -o json", "explain pod/pod-0"), "-f", whole),
        **each_of(("explain -A -o yaml", "explain -A --all-nodes"), "-f", tenth, suffix=", of a tenth of the pods"),
    }


@contextmanager
def files(teams, _):
    json, yaml = as_json(objects := inputs.campus(teams)), as_yaml(objects)
    kueue = as_yaml(inputs.for_kueue(objects))
    yield {
        **each_of(ASKING, "-f", json),
        **each_of(["get queues"], "-f", yaml, suffix=", from YAML"),
        **each_of(("convert", "convert -o json"), kueue, suffix=", from Kueue's YAML"),
    }


@contextmanager
def backfill(queues, _):
    yield each_of(("get queues", "get workloads -A"), "-f", as_json(inputs.blocked_queues(queues)))


@contextmanager
def simulate(teams, _):
    """The first hour, so that reading and printing are not lost in the services' own work."""
    path, report = as_json(inputs.campus(teams)), reaper.scratch_directory() / "report.html"
    source = path, "--until=1h"
    yield {
        **each_of(("simulate", "simulate --all", "simulate -o json", "simulate -o yaml", "simulate --story"), *source),
        "`simulate --report`": partial(measure, "simulate", f"--report={report}", *source),
    }


@contextmanager
def _control_plane(teams):
    with ControlPlane() as plane:
        plane.kubectl("apply", "--server-side", "-f", "-", input=run([PROGRAM, "crds"], env=bytecode_cache()))
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        objects = inputs.campus(teams)
        create(plane, (each for each in objects if each["kind"] == "Namespace"))
        create(plane, (each for each in objects if each["kind"] != "Namespace"))
        yield plane


@contextmanager
def api_server(teams, _):
    with _control_plane(teams) as plane:
        yield each_of(ASKING, f"--kubeconfig={plane.kubeconfig}")


@contextmanager
def webhook(teams, options):
    """The API server asks it twice about each object, to change it and to check it."""
    with _control_plane(teams) as plane:
        configuration, count = {"webhook": install_webhook(plane)}, options.sized(ANSWERS, 20)
        user = Impersonating(plane, "alice")

        def answering(process, path, content):
            before = cpu_seconds(process)
            for _ in range(count):
                user.request("POST", f"{path}?dryRun=All", content)
            return {"cpu": cpu_seconds(process) - before, "peak": mebibytes(process)}

        def starting():
            # The address is taken, so this one listens on another port.
            other = {"webhook": configuration["webhook"] | {"port": free_port()}}
            with Moorage(plane.kubeconfig, ["webhook"], configuration=other) as process:
                process.wait_deciding()
                return {"cpu": cpu_seconds(process), "peak": mebibytes(process)}

        with Moorage(plane.kubeconfig, ["webhook"], configuration=configuration) as process:
            wait_answering(plane)
            wait_quiet(process)
            jobs, pods = "/apis/batch/v1/namespaces/team-0/jobs", "/api/v1/namespaces/team-0/pods"
            bulky = job("new", "team-0")
            variables = [{"name": f"VARIABLE_{index}", "value": "x" * 40} for index in range(25 * teams)]
            bulky["spec"]["template"]["spec"]["containers"][0]["env"] = variables
            yield {
                "Starting": starting,
                f"Answering about {count} Jobs": partial(answering, process, jobs, job("new", "team-0")),
                "The same, with 25 variables for each team": partial(answering, process, jobs, bulky),
                f"Answering about {count} pods": partial(answering, process, pods, pod("new", queue="team-0")),
            }


@contextmanager
def kafka(teams, _):
    history = inputs.History(teams)
    telling = (
        *("audit -A", "audit -A -o json", "audit -A -o yaml", "audit job/run-0 -n team-0"),
        *("usage --from=7d", "usage --from=7d --by=workload", "export --since=7d"),
    )
    with Kafka() as broker:
        history.write_to(broker)
        yield each_of((*ASKING, *telling), f"--bus=kafka://{broker.address}")


@contextmanager
def console(teams, _):
    """The command's own share. The benchmark `console` has the server's."""
    history, token = inputs.History(teams), reaper.scratch_directory() / "token"
    token.write_text("token-of-admin")
    with serving(history.snapshot(), archive_of(history.events, history.table)) as served:
        commands = (f"usage -A --from=7d{by}" for by in ("", f" --by=label:{USER},day", " --by=workload"))
        yield each_of(commands, f"--console={served.url}", f"--token-file={token}")


# By case: what it measures, the smaller size, and what that counts.
SIZED = {
    "pods": (pods, PODS, "pending pods in a file, all different, on the same nodes"),
    "files": (files, TEAMS, f"{TEAMS_HAVE}, in a file"),
    "backfill": (backfill, QUEUES, "full Backfill queues in a file, each with a node, and with Jobs that wait"),
    "simulate": (simulate, TEAMS, TEAMS_HAVE),
    "api-server": (api_server, TEAMS, f"{TEAMS_HAVE}, on an API server"),
    "webhook": (webhook, TEAMS, TEAMS_HAVE),
    "kafka": (kafka, TEAMS, f"{TEAMS_HAVE}, on Kafka after {inputs.HOURS} hours"),
    "usage": (console, TEAMS, f"{TEAMS_HAVE}, through a console after {inputs.HOURS} hours"),
}
CASES = ("start-up", *SIZED)


def start_up(options):
    path = as_json(inputs.different_pods(1, 1))
    commands = each_of(("--help", "crds", "policies")) | each_of(("get queues", "explain"), "-f", path)
    commands |= each_of(("simulate", "convert"), path)
    # The first run of each compiles its modules.
    results = {name: each() and options.repeated(name, each) for name, each in commands.items()}
    rows = ((name, f"{each['cpu']:.2f} s", f"{each['peak']:.0f} MiB") for name, each in results.items())
    table("Start-up, with one node and one pod.", ("Command", "CPU", "Peak memory"), rows)


def at_two_sizes(options, case):
    setting, size, what = SIZED[case]
    sizes, results = (options.sized(size), 10 * options.sized(size)), []
    for each in sizes:
        with setting(each, options) as commands:
            results.append({name: options.repeated(f"{name} at {each}", one) for name, one in commands.items()})
    rows = (
        (
            name,
            *(f"{each['cpu']:.2f} s, {each['peak']:.0f} MiB" for each in (small, large)),
            f"{large['cpu'] / small['cpu']:.1f}x" if small["cpu"] else "",
            f"{large['printed'] / 1024:,.0f} KiB" if "printed" in large else "",
        )
        for (name, small), large in zip(results[0].items(), results[1].values(), strict=True)
    )
    heads = "", *(f"CPU and peak memory at {each:,}" for each in sizes), "Ratio of CPU", "The larger prints"
    table(f"`{case}`: {sizes[0]:,} and {sizes[1]:,} {what}. Median of {options.rounds}.", heads, rows)


def main(options):
    for case in options.cases_of(CASES):
        at_two_sizes(options, case) if case in SIZED else start_up(options)
