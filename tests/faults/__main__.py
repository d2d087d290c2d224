"""Runs the fault simulation, and prints how often each fault struck and each kind of decision was made."""

import argparse
import sys
import traceback
from collections import Counter

from tests.faults.checks import Violation
from tests.faults.devices import SimulationWithDevices
from tests.faults.simulation import Simulation, repeat_command

parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
parser.add_argument("--seed", type=int, default=0, help="the first (default: 0)")
parser.add_argument("--seeds", type=int, default=1, help="how many (default: 1)")
parser.add_argument("--trace", action="store_true", help="print every fault, record, batch of work and API write")
parser.add_argument("--racks", action="store_true", help="give the flavors a topology, which gangs ask for")
parser.add_argument("--devices", action="store_true", help="make the GPUs devices, which pods claim")
arguments = parser.parse_args()

times, seeds, failed = Counter(), Counter(), []
for seed in range(arguments.seed, arguments.seed + arguments.seeds):
    trace = print if arguments.trace else None
    simulation = (
        SimulationWithDevices(seed, trace) if arguments.devices else Simulation(seed, trace, racks=arguments.racks)
    )
    try:
        simulation.run()
    except Exception as error:
        failed.append(seed)
        what = error if isinstance(error, Violation) else traceback.format_exc()
        troubles = f", with {', '.join(simulation.troubles)}" if simulation.troubles else ""
        options = " --racks" * arguments.racks + " --devices" * arguments.devices
        print(f"seed {seed} failed{troubles}: {what}\n  repeat it: {repeat_command(seed)}{options}", flush=True)
    times.update(simulation.weather.tally)
    seeds.update(simulation.weather.tally.keys())
    if (done := seed + 1 - arguments.seed) % 100 == 0:
        print(f"{done} seeds run", file=sys.stderr, flush=True)

print(f"\n{'times':>8} {'seeds':>6}")
for name in sorted(times, key=str.lower):
    print(f"{times[name]:8} {seeds[name]:6}  {name}")
print(f"\n{len(failed)} of {arguments.seeds} seeds failed", *failed)
sys.exit(bool(failed))
