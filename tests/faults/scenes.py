"""The fault simulation on a given scene, for what few seeds would reach."""

from tests.faults import simulation
from tests.faults.checks import Violation


def broken_in_scene(patch, objects, acts):
    """The acts come ten seconds apart. There are no faults but for short pages."""
    patch(simulation, "generate", lambda random: objects)
    patch(simulation, "STRATEGIES", [()])
    patch(simulation, "make_one", lambda changes, random: None)
    run = simulation.Simulation(0, rates={"page cut short": 0.1}, troubles=())
    for turn, act in enumerate(acts, 1):
        run.cluster.agenda.after(10 * turn, act, run)
    try:
        run.run()
    except Violation as violation:
        return violation.invariant
    return None


def restart(run):
    for process in list(run.processes):
        process.kill()
