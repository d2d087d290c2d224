"""Files in, checked objects out."""

from moorage.manifests.documents import Document, read_documents
from moorage.manifests.loading import Manifest, Manifests, load

__all__ = ["Document", "Manifest", "Manifests", "load", "read_documents"]
