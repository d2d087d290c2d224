from tests.manifests.conftest import objects, read, refusal

__all__ = ["objects", "read", "refusal"]
