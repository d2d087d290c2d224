"""Kubernetes and Moorage objects as structs. Only fields that bear on a decision are declared."""
