# Written by `make generated` from k8s/chart/templates/namespace.yaml. Change that, not this.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: moorage, labels: {app.kubernetes.io/part-of: moorage}}
value: 1000000000
description: For Moorage's own pods, so that the work which it places cannot preempt them.
---
# The webhook trusts every ServiceAccount here and is asked about nothing here, so keep other software out.
apiVersion: v1
kind: Namespace
metadata:
  name: "moorage-system"
  labels:
    app.kubernetes.io/part-of: moorage
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
