apiVersion: apps/v1
kind: Deployment
metadata:
  name: moorage
  labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: all}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: all}
  template:
    metadata:
      labels: {app.kubernetes.io/name: moorage, app.kubernetes.io/component: all, moorage.dev/webhook: "true"}
    spec:
      serviceAccountName: moorage
      containers:
        - name: moorage
          args: [run]
          ports:
            - {name: webhook, containerPort: 9443}
          # It answers until the API server has stopped calling this pod.
          lifecycle:
            preStop: {sleep: {seconds: 5}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "2", memory: 1Gi}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage}
