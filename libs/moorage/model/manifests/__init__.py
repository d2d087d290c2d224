"""Files in, checked objects out."""

from moorage.model.manifests.documents import Document, read_documents
from moorage.model.manifests.loading import Manifest, Manifests, load

__all__ = ["Document", "Manifest", "Manifests", "load", "read_documents"]
