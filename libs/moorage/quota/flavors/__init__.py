"""Which flavors a workload may have, and in what order it prefers them."""
