"""A loopback relay in front of a Kafka listener, which holds a client's writes up as a bad network would."""

import asyncio
from contextlib import suppress

_PRODUCE = b"\x00\x00"


class Relay:
    """Holds every Produce request until `deliver`, even if its sender has gone by then."""

    def __init__(self, address: str, broker: str) -> None:
        self.holding = asyncio.Event()
        self._address, self._broker = address, broker
        self._released = asyncio.Event()
        self._connections: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> "Relay":
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections.append(asyncio.create_task(self._serve(reader, writer)))

        self._server = await asyncio.start_server(accept, *self._address.split(":"))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def deliver(self) -> None:
        """Passes on what was held, and returns once the broker has answered it all. The senders must have gone."""
        self._released.set()
        await asyncio.gather(*self._connections)

    async def _serve(self, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        answers, broker = await asyncio.open_connection(*self._broker.split(":"))
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    request = await _frame(requests)
                    if request[4:6] == _PRODUCE:
                        self.holding.set()
                        await self._released.wait()
                    broker.write(request)
                    answer = await _frame(answers)
                    if not client.is_closing():
                        client.write(answer)
        finally:
            broker.close()
            client.close()


async def _frame(stream: asyncio.StreamReader) -> bytes:
    size = await stream.readexactly(4)
    return size + await stream.readexactly(int.from_bytes(size))
