"""Everything that a policy is written with. The built-in policies, in this package, import nothing else."""

from moorage.model.policies import Policy
from moorage.placement.points import NodeFilter, NodeScore, NodesView, PodView, ReadsAnnotations

__all__ = ["NodeFilter", "NodeScore", "NodesView", "PodView", "Policy", "ReadsAnnotations"]
