apiVersion: v2
name: moorage
description: A Kubernetes scheduler and job queue in one, with every decision on a Kafka log
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [scheduler, queue, batch, gpu]
