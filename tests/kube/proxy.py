"""A loopback proxy in front of a real API server, which makes the faults that the server will not."""

import asyncio
import json
import ssl

import aiohttp
from aiohttp import web


def kubeconfig(path, server, user, **cluster):
    config = {
        "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    path.write_text(json.dumps(config))
    return str(path)


def status(code, message="", **headers):
    body = {"kind": "Status", "code": code, "message": message}
    return web.json_response(body, status=code, headers={k.replace("_", "-"): v for k, v in headers.items()})


class Proxy:
    """`intercept(request)` may answer in the server's place. `requests` has all that arrived, in order."""

    def __init__(self, plane, folder):
        self.requests = []
        self.intercept = None
        self._plane = plane
        self._folder = folder

    async def __aenter__(self):
        context = ssl.create_default_context(cafile=self._plane.ca_file)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=context))
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.kubeconfig = kubeconfig(self._folder / "proxy-kubeconfig", self.url, {"token": self._plane.token})
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._session.close()

    def once(self, matches, answer):
        """Lets `answer` handle the next request that `matches`."""

        async def intercept(request):
            if not matches(request):
                return None
            self.intercept = None
            return await answer(request)

        self.intercept = intercept

    async def forward(self, request):
        headers = {name: request.headers[name] for name in ("Accept", "Authorization", "Content-Type")}
        url = self._plane.url + request.path_qs
        return await self._session.request(request.method, url, data=await request.read() or None, headers=headers)

    async def _handle(self, request):
        self.requests.append(request)
        if self.intercept and (answer := await self.intercept(request)) is not None:
            return answer
        async with await self.forward(request) as upstream:
            response = web.StreamResponse(status=upstream.status)
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                await response.write(chunk)
            return response


def answering(response):
    async def answer(_):
        return response

    return answer


async def hang(_):
    await asyncio.Event().wait()


async def drop(request):
    request.transport.close()
    return web.Response()
