# With compose.yaml, for a cluster made by kind. On its network, `kind get kubeconfig --internal` works.
networks:
  default: {name: kind, external: true}
