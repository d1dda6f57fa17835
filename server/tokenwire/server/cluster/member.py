"""One of several serving processes. It answers its supervisor with readings until told to stop."""

import asyncio
import pickle

from tokenwire.server.errors import StartError
from tokenwire.server.process import ServingProcess
from tokenwire.server.system.children import Link, run_as_child
from tokenwire.server.telemetry.logs import configure_logs


async def _serve(link: Link) -> None:
    (settings, secrets), catalog = await link.receive()
    configure_logs(settings)
    process = ServingProcess(settings, secrets, pickle.loads(catalog), catalog)
    stop = asyncio.Event()

    async def obey() -> None:
        while True:
            order, _ = await link.receive()
            if order == "stop":
                stop.set()
            else:
                link.send(await process.read_metrics())

    try:
        async with process.running():
            link.send("ready")
            obeying = asyncio.create_task(obey())
            obeying.add_done_callback(lambda _: stop.set())
            await stop.wait()
    except StartError as error:
        link.send(error)


if __name__ == "__main__":
    run_as_child(_serve)
