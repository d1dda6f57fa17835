"""Starting and ending child processes, which must not outlive their parent.

Each child runs one function, which is given the child's end of a socket to the parent. Linux kills
a child when its parent dies. On other systems, a child exits when it finds its socket closed.
"""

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
    """Run `main` in a fresh interpreter, and return its pid. Once gRPC runs, forking is unsafe."""
    name = f"{main.__module__}:{main.__name__}"
    command = [sys.executable, "-P", "-m", __name__, name, str(os.getpid())]
    with end:
        actions = [(os.POSIX_SPAWN_DUP2, end.fileno(), 0)]
        return os.posix_spawn(
            sys.executable, command, os.environ, file_actions=actions, setpgroup=0
        )


def fork(main: Main, end: socket.socket) -> int:
    """Run `main` in a fork of this process, which shares its memory, and return the fork's pid."""
    parent = os.getpid()
    with end:
        if not (pid := os.fork()):
            os.setpgid(0, 0)
            os.dup2(end.fileno(), 0)
            _run_child(lambda: main, parent)
    return pid


def finish(pid: int) -> Fate:
    """Kill a child if it is still alive, wait for it, and return how it ended."""
    os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if code >= 0:
        return {"exit_code": code}
    return {"signal": next((each.name for each in signal.Signals if each == -code), -code)}


def has_died_with_its_children(pid: int) -> bool:
    """Return whether a child has ended, on a system that then kills that child's own children."""
    if sys.platform != "linux":
        return False
    try:
        return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:  # It has already been waited for.
        return True


@dataclass(eq=False)
class Child:
    """A running child process, and the link to it."""

    pid: int
    link: Link
    # None until the parent starts to wait for the child's end.
    fate: Fate | None = None

    def kill(self) -> None:
        """Kill the child, unless it has been waited for and its pid may have been reused."""
        if self.fate is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)


@contextlib.asynccontextmanager
async def spawned(main: Main) -> AsyncIterator[Child]:
    """Run `main` in a fresh interpreter, which is killed when the block ends."""
    ours, theirs = socket_pair()
    with theirs, contextlib.closing(await Link.over(ours)) as link:
        child = Child(spawn(main, theirs), link)
        try:
            yield child
        finally:
            child.fate = {}
            child.fate = await asyncio.to_thread(finish, child.pid)


def _run_child(find_main: Callable[[], Main], parent: int) -> NoReturn:
    """Set up a new child, run its main function, and exit. Its socket is its standard input."""
    code = 0
    try:
        # Its own process group spares a child the terminal's signals, but a service manager signals
        # every process. A child must last through the drain, so it ignores them.
        signal.set_wakeup_fd(-1)
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGTTOU:
            signal.signal(number, signal.SIG_IGN)
        # An inherited copy of another socket would keep that socket's peer from seeing it close.
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        if sys.platform == "linux":
            # A busy child would not notice that its socket has closed, so Linux is to kill it.
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() == parent:
            with contextlib.suppress(LinkClosedError):
                find_main()(socket.socket(fileno=os.dup(0)))
    except BaseException:
        code = 1
        traceback.print_exc()
    finally:
        os._exit(code)  # A fork must never return into its parent's code.


if __name__ == "__main__":
    use_one_arena()
    _run_child(lambda: pkgutil.resolve_name(sys.argv[1]), int(sys.argv[2]))
