"""Prints the tables in docs/performance.md, and each run's figures on standard error. Run nothing else meanwhile."""

import argparse

from tests.benchmarks import (
    admission,
    churn,
    commands,
    conflicts,
    console,
    estimates,
    failover,
    gang_scorers,
    idle_queues,
    kernel,
    latency,
    live,
    memory,
    racks,
    sampling,
    scale,
    scorers,
    search,
    squares,
)
from tests.benchmarks.contenders import TITLES
from tests.benchmarks.options import Options

BENCHMARKS = {
    "kernel": kernel.main,
    "sampling": sampling.main,
    "idle-queues": idle_queues.main,
    "live": live.main,
    "latency": latency.main,
    "admission": admission.main,
    "estimates": estimates.main,
    "search": search.main,
    "racks": racks.main,
    "scorers": scorers.main,
    "gang-scorers": gang_scorers.main,
    "scale": scale.main,
    "squares": squares.main,
    "console": console.main,
    "commands": commands.main,
    "failover": failover.main,
    "churn": churn.main,
    "conflicts": lambda options: conflicts.main(),
    "memory": lambda options: memory.main(),
}
CASES = {
    "live": live.CASES,
    "admission": admission.CASES,
    "estimates": estimates.CASES,
    "search": search.CASES,
    "racks": racks.CASES,
    "scale": scale.CASES,
    "squares": squares.CASES,
    "commands": commands.CASES,
    "failover": failover.CASES,
}


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError(f"{text} is not a positive number")
        return value

    return number


def names(text):
    return text.split(",")


parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}. Default: all")
parser.add_argument("--rounds", type=positive(int), default=3, help="runs to take each median of. Default: 3")
parser.add_argument(
    "--scale",
    type=positive(float),
    default=1,
    help="multiplies sizes, and the hour of churn. Not in failover, conflicts and memory",
)
parser.add_argument(
    "--cases", type=names, default=[], help="; ".join(f"of {name}: {','.join(each)}" for name, each in CASES.items())
)
parser.add_argument(
    "--contenders", type=names, default=[], help=f"of live, latency, admission and estimates: {','.join(TITLES)}"
)
arguments = parser.parse_args()

chosen = arguments.names or list(BENCHMARKS)
for what, given, known in (
    ("benchmark", chosen, list(BENCHMARKS)),
    ("case", arguments.cases, [case for name in chosen for case in CASES.get(name, ())]),
    ("contender", arguments.contenders, list(TITLES)),
):
    if unknown := [each for each in given if each not in known]:
        parser.error(f"no such {what}: {', '.join(unknown)}. Choose from: {', '.join(known) or 'none'}")
if arguments.cases and not arguments.names:
    chosen = [name for name, cases in CASES.items() if set(cases) & set(arguments.cases)]
for name in chosen:
    print(f"\n{name}\n", flush=True)
    BENCHMARKS[name](Options(arguments.rounds, arguments.scale, arguments.cases, arguments.contenders))
