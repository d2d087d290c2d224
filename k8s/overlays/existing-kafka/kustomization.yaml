# Every service apart, on your own Kafka. The pods wait for the Secret moorage-kafka. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: moorage-system
labels:
  - pairs: {app.kubernetes.io/part-of: moorage}

resources:
  - ../../base
  - network-policy.yaml

configMapGenerator:
  - name: moorage-env
    behavior: merge
    literals:
      # Replace this with your brokers.
      - MOORAGE_BUS=kafka://kafka.kafka.svc:9093
  - name: moorage-config
    behavior: merge
    files: [moorage.yaml]

patches:
  - path: secret-mount.yaml
    target: {kind: Deployment, labelSelector: app.kubernetes.io/component!=webhook}
