"""Places one pod on one node, with kube-scheduler's filters, scores and preemption.

Start at `placer.py`. A Placer turns a pod's shape into a Program (`program.py`) by calling the `plugins`. They read the
Cluster (`snapshot.py`), whose `index` keeps what is known of the nodes as columns, with one row for each node. The
`kernel` then runs the Program over those columns.
"""
