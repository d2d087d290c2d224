# See docs/configuration.md.
apiVersion: moorage.dev/v1
kind: Configuration
# Docker is the proxy: it forwards the port from this machine's loopback alone.
console: {address: 0.0.0.0, behindProxy: true}
