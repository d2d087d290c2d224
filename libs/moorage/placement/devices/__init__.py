"""Dynamic resource allocation: which devices a node reaches, who holds them, and which a pod would get.

Start at `supply.py`. Nothing here is imported until the cluster has a device, a class or a pod that asks for one.
"""
