"""Which flavors a workload may have, and what it is charged."""
