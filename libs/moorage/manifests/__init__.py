"""Reading and writing manifests: files to checked objects, conversion from Kueue, and the CRDs."""

from moorage.manifests.documents import Document, read_documents
from moorage.manifests.loading import Manifest, Manifests, load

__all__ = ["Document", "Manifest", "Manifests", "load", "read_documents"]
