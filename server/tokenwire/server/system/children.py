"""Child processes that cannot outlive their parent. Each runs a function on its end of a socket."""

import asyncio
import contextlib
import ctypes
import os
import pkgutil
import signal
import socket
import sys
import traceback
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from tokenwire.server.system.links import Link, LinkClosedError, socket_pair
from tokenwire.server.system.malloc import use_one_arena

Main = Callable[[socket.socket], None]
# How a process ended, as the fields of a line in the log.
Fate = dict[str, Any]

_PR_SET_PDEATHSIG = 1


def spawn(main: Main, end: socket.socket) -> int:
    """A fresh interpreter, which is the only safe child once gRPC runs. Returns its pid."""
    name = f"{main.__module__}:{main.__name__}"
    command = [sys.executable, "-P", "-m", __name__, name, str(os.getpid())]
    with end:
        actions = [(os.POSIX_SPAWN_DUP2, end.fileno(), 0)]
        return os.posix_spawn(
            sys.executable, command, os.environ, file_actions=actions, setpgroup=0
        )


def fork(main: Main, end: socket.socket) -> int:
    """A copy of this process, which shares its memory until either writes. Returns its pid."""
    parent = os.getpid()
    with end:
        if not (pid := os.fork()):
            os.setpgid(0, 0)
            os.dup2(end.fileno(), 0)
            _live(lambda: main, parent)
    return pid


def finish(pid: int) -> Fate:
    """Kill a child if it is still alive, and wait for it."""
    os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if code >= 0:
        return {"exit_code": code}
    return {"signal": next((each.name for each in signal.Signals if each == -code), -code)}


def has_taken_its_children(pid: int) -> bool:
    """Whether a child has ended, and the system has killed its own children for that."""
    if sys.platform != "linux":
        return False
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:  # it has been waited for
        return True


@dataclass(eq=False)
class Child:
    pid: int
    link: Link
    # Once it has been waited for.
    fate: Fate | None = None

    def kill(self) -> None:
        """Until it is waited for, its pid can be no other process's."""
        if self.fate is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


@contextlib.asynccontextmanager
async def spawned(main: Main) -> AsyncIterator[Child]:
    """Leaving the block kills it."""
    ours, theirs = socket_pair()
    with theirs, contextlib.closing(await Link.over(ours)) as link:
        child = Child(spawn(main, theirs), link)
        try:
            yield child
        finally:
            child.fate = {}
            child.fate = await asyncio.to_thread(finish, child.pid)


def _live(find_main: Callable[[], Main], parent: int) -> NoReturn:
    """A child's whole life. Its socket is its standard input."""
    code = 0
    try:
        # In a group of its own it is spared the terminal's signals, but a service manager signals
        # every process. A child stops when it is told to, and must last through the drain.
        signal.set_wakeup_fd(-1)
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGTTOU:
            signal.signal(number, signal.SIG_IGN)
        # A copy of another's socket would keep that one's peer from seeing it close.
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        if sys.platform == "linux":
            # A closed socket would go unnoticed by a child that is busy.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() == parent:
            with contextlib.suppress(LinkClosedError):
                find_main()(socket.socket(fileno=os.dup(0)))
    except BaseException:
        code = 1
        traceback.print_exc()
    finally:
        os._exit(code)  # a fork must never return into its parent's code


if __name__ == "__main__":
    use_one_arena()
    _live(lambda: pkgutil.resolve_name(sys.argv[1]), int(sys.argv[2]))
