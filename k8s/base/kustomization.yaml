# Every service apart, on Kafka. Apply one of ../overlays, which say where Kafka is. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: moorage-system
labels:
  - pairs: {app.kubernetes.io/part-of: moorage}

resources:
  - namespace.yaml
  - crds.yaml
  - user-roles.yaml
  - network-policies.yaml
  - flow-schema.yaml
  - webhook.yaml
  - services/watcher.yaml
  - services/queue-manager.yaml
  - services/flavor-assigner.yaml
  - services/scorer.yaml
  - services/binder.yaml
  - services/webhook.yaml
  - services/auditor.yaml
  - services/accountant.yaml
  - services/console.yaml

# Their names end in a hash, so a change rolls the pods.
configMapGenerator:
  - name: moorage-config
    files: [moorage.yaml]
  - name: moorage-env
    literals:
      - MOORAGE_CONFIG=/etc/moorage/moorage.yaml
      - MOORAGE_LISTEN=0.0.0.0:9090
      - MOORAGE_LOG_FORMAT=json
