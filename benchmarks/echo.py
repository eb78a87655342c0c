"""The least that a durable responder can do: one write, one fsync, one reply.

python -m benchmarks.echo PORT FILE
"""

import asyncio
import os
import socket
import sys

import aiomqtt


async def main(port: int, path: str) -> None:
    file = os.open(path, os.O_CREAT | os.O_WRONLY)
    nodelay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=nodelay) as client:
        await client.subscribe("ping", qos=1)
        print("ready", flush=True)
        async for message in client.messages:
            os.write(file, message.payload)
            os.fsync(file)
            await client.publish("pong", message.payload)


asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
