"""Every message: on the topics, and between a service's core and Kubernetes."""
