"""The simulated Kubernetes: its API server, kubelets, storage and admission webhook."""
