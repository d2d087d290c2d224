# With this as --config, Moorage scores as kube-scheduler 1.34 does: volumes are only a limit, and nodes are sampled.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
