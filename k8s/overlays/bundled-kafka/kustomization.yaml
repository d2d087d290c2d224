# Every service apart, with a Kafka of one broker on a persistent volume. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: moorage-system
labels:
  - pairs: {app.kubernetes.io/part-of: moorage}

resources:
  - ../../base
  - kafka.yaml
  - network-policies.yaml

configMapGenerator:
  - name: moorage-env
    behavior: merge
    literals:
      - MOORAGE_BUS=kafka://moorage-kafka.moorage-system.svc:9092
  - name: moorage-kafka
    files: [server.properties]
