"""Compares Moorage's decisions with an oracle that tries everything, on small and nearly full clusters."""

import argparse
import json
import sys
import traceback
from collections import Counter

from tests.oracle import manifests
from tests.oracle.cases import generate
from tests.oracle.trial import try_seed

parser = argparse.ArgumentParser(prog="python -m tests.oracle", description=__doc__)
parser.add_argument("--seed", type=int, default=0, help="the first (default: 0)")
parser.add_argument("--cases", type=int, default=1, help="how many (default: 1)")
parser.add_argument("--print", choices=["manifests", "config"], help="print the seed's input to `moorage simulate`")
arguments = parser.parse_args()

if arguments.print:
    documents = manifests.objects if arguments.print == "manifests" else manifests.configuration
    print(*map(json.dumps, documents(generate(arguments.seed))), sep="\n")
    sys.exit()

mix, gpus, kinds, failed = Counter(), Counter(), Counter(), []
for seed in range(arguments.seed, arguments.seed + arguments.cases):
    try:
        verdict = try_seed(seed)
    except Exception as error:
        failures = [("error", error if isinstance(error, AssertionError) else traceback.format_exc())]
    else:
        failures = verdict.failures
        mix.update(verdict.mix)
        gpus.update(verdict.gpus)
    for kind, details in failures:
        kinds[kind] += 1
        print(f"seed {seed} failed: {kind}: {details}", flush=True)
    if failures:
        failed.append(seed)

print(f"\n{'cases':>6}")
for name in sorted(mix):
    print(f"{mix[name]:6}  {name}")
print("\nGPUs evicted, against the least possible on the same flavors and count")
for group in "all", "quota short", "quota not short":
    evicted = gpus[group, "evicted"]
    print(f"  {group}: {evicted} in {gpus[group, 'cases']} cases")
    for name in "least", "least at no higher priority":
        print(f"    {evicted / max(gpus[group, name], 1):.3f} times {gpus[group, name]}, the {name}")
print(f"\n{len(failed)} of {arguments.cases} cases failed", *(f"({kind}: {count})" for kind, count in kinds.items()))
sys.exit(bool(failed))
