"""Finds the few queues of a large cohort tree whose sleeping work could win what has been released.

The simple rule is that every queue wakes a workload for a release that it could use, and the order of tenants then
picks among them. With thousands of queues nearly all would lose. So the first round of that order is played here, and
only the queues that get a turn before the quota runs out are *called*. The others sleep on, unseen.
"""
