"""Kubernetes' own ResourceQuotas, which limit a namespace whatever its queues allow."""
