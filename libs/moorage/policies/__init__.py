"""Everything that a policy is written with. The built-in policies, in this package, import nothing else."""
