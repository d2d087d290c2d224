"""Prints the tables in docs/performance.md. Run nothing else meanwhile."""

import argparse

from tests.benchmarks import conflicts, failover, idle_queues, kernel, live, memory, sampling

parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
parser.add_argument(
    "names", nargs="*", metavar="kernel|sampling|idle-queues|live|failover|conflicts|memory", help="default: all"
)
parser.add_argument("--rounds", type=int, default=3, help="of the live benchmark")
arguments = parser.parse_args()

BENCHMARKS = {
    "kernel": kernel.main,
    "sampling": sampling.main,
    "idle-queues": idle_queues.main,
    "live": lambda: live.main(arguments.rounds),
    "failover": failover.main,
    "conflicts": conflicts.main,
    "memory": memory.main,
}
if unknown := set(arguments.names) - set(BENCHMARKS):
    parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
for name in arguments.names or BENCHMARKS:
    print(f"\n{name}\n", flush=True)
    BENCHMARKS[name]()
