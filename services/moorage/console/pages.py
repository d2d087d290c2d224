"""The files that a browser loads. They are the same for everyone and say nothing of the cluster."""

import gzip
from hashlib import sha256
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

from aiohttp import web

from moorage import charts

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class _File(NamedTuple):
    plain: bytes
    packed: bytes
    etag: str


class Pages:
    def __init__(self) -> None:
        texts = {each.name: each.read_text(encoding="utf-8") for each in (files(__package__) / "static").iterdir()}
        self._texts = texts | {"charts.js": charts.script(), "plotly.js": charts.plotly()}
        self._files: dict[str, _File] = {}

    @property
    def names(self) -> list[str]:
        return list(self._texts)

    def response(self, name: str, request: web.Request) -> web.Response:
        if name not in self._files:
            plain = self._texts[name].encode()
            self._files[name] = _File(plain, gzip.compress(plain, 4), f'"{sha256(plain).hexdigest()[:32]}"')
        file = self._files[name]
        headers = {"ETag": f"W/{file.etag}", "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
        if file.etag in request.headers.get("If-None-Match", ""):
            return web.Response(status=304, headers=headers)
        takes_gzip = "gzip" in request.headers.get("Accept-Encoding", "")
        headers |= {"Content-Encoding": "gzip"} if takes_gzip else {}
        kind = _TYPES[PurePath(name).suffix]
        return web.Response(
            body=file.packed if takes_gzip else file.plain, content_type=kind, charset="utf-8", headers=headers
        )

    def with_key(self, key: str) -> web.Response:
        """The first page, which hands the key to its script. The key has only letters, digits, - and _."""
        page = self._texts["index.html"].replace('<meta name="key" content="">', f'<meta name="key" content="{key}">')
        return web.Response(text=page, content_type="text/html")
