"""Calls a compiler's library in another process, which can crash, or be stopped, without harm."""

from __future__ import annotations

import contextlib
import fcntl
import marshal
import os
import runpy
import select
import signal
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import CompileError
from .deadline import compile_seconds, timed_out

_MAIN = Path(__file__).with_name("isolated_main.py")
_MAX_IDLE = 4
_LOG_BYTES = 4000


class Crashed(CompileError):
    """The process ended before it answered."""


class Workers:
    """Processes that run the functions of one file, which imports only the standard library.

    Arguments and results are what `marshal` takes. Any thread may call, and each gets a process.
    """

    def __init__(self, file: Path, title: str, stack_bytes: int) -> None:
        self._file = file
        self._title = title
        self._stack_bytes = stack_bytes
        self._idle: list[_Process] = []
        self._has_started = False
        os.register_at_fork(after_in_child=self._disown)

    def warm_up(self, function: str, *arguments: Any) -> None:
        """Starts the first process on a call whose result is not wanted."""
        if not self._has_started and _python():
            self._has_started = True
            process = self._start()
            process.send(function, arguments)
            self._idle.append(process)

    def call(self, function: str, *arguments: Any) -> Any:
        if not _python():
            return _functions(self._file)[function](*arguments)
        deadline = time.monotonic() + compile_seconds()
        process = self._take()
        try:
            if process.owes_answer:
                process.receive(deadline)
            process.send(function, arguments)
            answer = process.receive(deadline)
        except TimeoutError:
            process.end()
            raise timed_out(self._title) from None
        except (EOFError, BrokenPipeError):
            log = process.log()
            raise Crashed(f"{self._title} ended with {process.end()}", log) from None
        except BaseException:
            process.end()
            raise
        if len(self._idle) < _MAX_IDLE:
            self._idle.append(process)
        else:
            process.end()
        return answer

    def _take(self) -> _Process:
        with contextlib.suppress(IndexError):
            while not (process := self._idle.pop()).is_alive():
                process.end()
            return process
        return self._start()

    def _start(self) -> _Process:
        command = [_python(), "-I", "-S", str(_MAIN), str(self._file), str(self._stack_bytes)]
        try:
            return _Process(command)
        except OSError as error:
            raise CompileError(f"cannot start a process for {self._title}: {error}") from None

    def _disown(self) -> None:
        while self._idle:
            self._idle.pop().close()


class _Process:
    def __init__(self, command: list[str]) -> None:
        self.owes_answer = False
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:
            requests, self._requests = map(_out_of_the_way, os.pipe())
            self._answers, answers = map(_out_of_the_way, os.pipe())
            self._log = _out_of_the_way(os.memfd_create("usmrt-compiler-log"))
            for descriptor in (requests, answers):
                theirs.callback(os.close, descriptor)
            ours.callback(self.close)
            places = ((self._log, 1), (self._log, 2), (requests, 3), (answers, 4))
            actions = [(os.POSIX_SPAWN_DUP2, *place) for place in places]
            # In a session of its own, so that Ctrl-C at a terminal leaves an idle one alive.
            self._pid = os.posix_spawn(
                command[0], command, os.environ, file_actions=actions, setsid=True
            )
            ours.pop_all()

    def send(self, function: str, arguments: tuple[Any, ...]) -> None:
        try:
            folder = os.getcwd()
        except FileNotFoundError:
            folder = "/"
        request = marshal.dumps((function, arguments, folder, dict(os.environb)))
        with open(self._requests, "wb", closefd=False) as requests:
            requests.write(len(request).to_bytes(8, "little") + request)
        self.owes_answer = True

    def receive(self, deadline: float) -> Any:
        answer = self._read(int.from_bytes(self._read(8, deadline), "little"), deadline)
        self.owes_answer = False
        return marshal.loads(answer)

    def is_alive(self) -> bool:
        return not any(events & select.POLLHUP for _, events in self._poll(0))

    def log(self) -> str:
        start = max(os.fstat(self._log).st_size - _LOG_BYTES, 0)
        return os.pread(self._log, _LOG_BYTES, start).decode(errors="replace")

    def end(self) -> str:
        """Says how it ended."""
        self.close()
        try:
            if (done := os.waitpid(self._pid, os.WNOHANG))[0] == 0:
                os.kill(self._pid, signal.SIGKILL)
                done = os.waitpid(self._pid, 0)
        except (ChildProcessError, ProcessLookupError):  # the program collects children itself
            return "an unknown status"
        code = os.waitstatus_to_exitcode(done[1])
        return f"the signal {signal.strsignal(-code)!r}" if code < 0 else f"the status {code}"

    def close(self) -> None:
        for descriptor in (self._requests, self._answers, self._log):
            os.close(descriptor)

    def _poll(self, seconds: float) -> list[tuple[int, int]]:
        poll = select.poll()
        poll.register(self._answers, select.POLLIN)
        return poll.poll(max(seconds, 0) * 1000)

    def _read(self, count: int, deadline: float) -> bytes:
        data = bytearray()
        while len(data) < count:
            if not self._poll(deadline - time.monotonic()):
                raise TimeoutError
            if not (part := os.read(self._answers, count - len(data))):
                raise EOFError
            data += part
        return bytes(data)


def _out_of_the_way(descriptor: int) -> int:
    """The same file, above the numbers that the new process will give its own."""
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 5)
    os.close(descriptor)
    return moved


@cache
def _python() -> str:
    """Empty if there is none. Where Python is embedded, `sys.executable` is another program."""
    installed = os.path.join(sys.base_prefix, "bin", "python{}.{}".format(*sys.version_info))
    for path in (sys.executable or "", installed):
        if os.path.basename(path).startswith("python") and os.access(path, os.X_OK):
            return path
    return ""


@cache
def _functions(file: Path) -> dict[str, Any]:
    return runpy.run_path(str(file))
