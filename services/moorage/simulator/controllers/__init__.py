"""The controllers of kube-controller-manager that bear on scheduling, and the operators."""

from moorage.simulator.controllers.base import Controllers
from moorage.simulator.controllers.budgets import Budgets
from moorage.simulator.controllers.cron_jobs import CronJobs
from moorage.simulator.controllers.daemon_sets import DaemonSets
from moorage.simulator.controllers.ephemeral_volumes import EphemeralVolumes
from moorage.simulator.controllers.jobs import Jobs
from moorage.simulator.controllers.operators import Operator
from moorage.simulator.controllers.replicas import Deployments, ReplicaSets, ReplicationControllers
from moorage.simulator.controllers.resource_claims import ResourceClaims
from moorage.simulator.controllers.stateful_sets import StatefulSets

__all__ = ["Controllers", "start_controllers"]


def start_controllers(controllers: Controllers, *, repeat_cron_jobs: bool) -> None:
    """They live on as listeners of the store."""
    for controller in (Deployments, ReplicaSets, ReplicationControllers, StatefulSets, DaemonSets, Jobs):
        controller(controllers)
    for adapter in controllers.store.operated.adapters.values():
        Operator(controllers, adapter)
    CronJobs(controllers, repeat=repeat_cron_jobs)
    EphemeralVolumes(controllers.store)
    ResourceClaims(controllers)
    Budgets(controllers.store, controllers.agenda)
