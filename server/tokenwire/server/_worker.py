"""A worker process: it runs one task at a time."""

import gc
import pickle

from tokenwire.server._catalog import Catalog
from tokenwire.server._child import Link, run_as_child
from tokenwire.server._errors import status_of
from tokenwire.server._jobs import Task
from tokenwire.server._logs import configure_logs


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
