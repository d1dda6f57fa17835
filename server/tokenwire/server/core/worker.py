"""A worker process: it runs one task at a time."""

import gc
import pickle

from tokenwire.server.core.catalog import Catalog
from tokenwire.server.errors import status_of
from tokenwire.server.rpc.jobs import Task
from tokenwire.server.system.children import Link, run_as_child
from tokenwire.server.telemetry.logs import configure_logs


async def _work(link: Link) -> None:
    settings, data = await link.receive()
    configure_logs(settings)
    catalog = Catalog(pickle.loads(data), settings.limits)
    gc.freeze()
    link.send("ready")
    while True:
        (job, arguments), data = await link.receive()
        try:
            reply, value = Task(job, data, arguments).run(catalog)
        except Exception as error:
            reply, value = b"", status_of(error)
        link.send(value, reply)
        del data, reply, value


if __name__ == "__main__":
    run_as_child(_work)
