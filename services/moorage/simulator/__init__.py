"""A simulated Kubernetes and a virtual clock, on which the real services run."""
