apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: moorage
          # As a folder, so that a new password arrives without a restart.
          volumeMounts:
            - {name: kafka, mountPath: /etc/moorage-kafka, readOnly: true}
      volumes:
        - name: kafka
          secret: {secretName: moorage-kafka}
