"""With this folder on its PYTHONPATH, SIGUSR1 makes a process write what it holds to $CENSUS."""

import asyncio
import ctypes
import gc
import json
import os
import signal
import sys
from collections import Counter
from pathlib import Path


class _Mallinfo2(ctypes.Structure):
    _fields_ = [(f"field{n}", ctypes.c_size_t) for n in range(10)]


def _write(*_):
    gc.collect()
    kinds = map(type, gc.get_objects())
    ours = [k for k in kinds if str(k.__module__).startswith("tokenwire") or k is asyncio.Task]
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _Mallinfo2
    heap = mallinfo2()
    census = {
        "objects": Counter(kind.__qualname__ for kind in ours),
        "python_blocks": sys.getallocatedblocks(),
        "malloc_bytes": heap.field4 + heap.field7,  # mapped, and in use in the arenas
    }
    path = Path(os.environ["CENSUS"])
    path.with_suffix(".new").write_text(json.dumps(census))
    path.with_suffix(".new").replace(path)


signal.signal(signal.SIGUSR1, _write)
