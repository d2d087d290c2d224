# See docs/configuration.md.
apiVersion: moorage.dev/v1
kind: Configuration
