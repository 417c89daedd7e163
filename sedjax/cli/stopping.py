"""End a process of a job at once and in one line, on a signal or when another is lost.

The main thread may be waiting for the others in C++, where Python runs no signal handler, so a
thread keeps watch. JAX tells of a lost process in two ways. An exchange may raise an error. Or its
coordination client logs a stack trace and aborts, and offers no callback that works from Python;
so what C++ writes to standard error passes through the watch, which acts on that report.
"""

import atexit
import ctypes
import math
import os
import re
import select
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from time import monotonic
from types import TracebackType
from typing import NoReturn

POLL_SECONDS = 0.1
GRACE_SECONDS = 5  # for which a process that has failed waits for the others to fail alike
SIGNALS = signal.SIGINT, signal.SIGTERM
ADVICE = "to resume, start every process again, and give train --resume"
LOST = "lost contact with another of the job's processes"
FAILED = "this process failed"
_EXCHANGE_FAILED = re.compile(r"Gloo [\w -]+ failed")
_REPORT_OF_LOSS = re.compile(
    rb"^[EF]\d{4} .*(coordination_service\w*\.cc|distributed service detected fatal|Gloo .* failed)"
)
# Several lines, that come before that report or else come to nothing.
_FAILED_POLL = re.compile(rb"^W\d{4} [^\n]*Error polling RPC failed.*?\n\n", re.M | re.S)
_RESTORE_TERMINAL = "\r\x1b[2K\x1b[?25h"  # erase a progress bar, and show the cursor that it hid


class Watch:
    def __init__(self) -> None:
        self._stderr = os.dup(2)
        self._log: int | None = None
        self._relayed = 0  # bytes of the log
        self._status, self._deadline = 0, math.inf  # of this process's own exit
        self._speaking = threading.RLock()
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup)
        for kind in SIGNALS:
            if signal.getsignal(kind) != signal.SIG_IGN:  # as a shell's background job has it
                signal.signal(kind, lambda *_: None)
        threading.Thread(target=self._keep, daemon=True).start()

    def look_out_for_others(self) -> None:
        if self._log is not None:
            return
        sys.stderr.flush()
        sys.stderr = os.fdopen(
            self._stderr, "w", 1, sys.stderr.encoding, "backslashreplace", closefd=False
        )
        with tempfile.TemporaryFile() as log:  # a full pipe would block its writer
            self._log = os.dup(log.fileno())
        os.dup2(self._log, 2)
        # An abort first sleeps for as many seconds as its signal's number, so the watch sees why.
        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGABRT, libc.sleep)
        sys.excepthook = self._on_error
        sys.exit = self._exit  # Python tells what runs at exit nothing of the status
        atexit.register(self._leave)

    def _keep(self) -> NoReturn:
        while True:
            if select.select([self._signals], [], [], POLL_SECONDS)[0]:
                number = os.read(self._signals, 1)[0]
                if number in SIGNALS:
                    self._stop(f"stopped by {signal.Signals(number).name}", 128 + number)
            if monotonic() > self._deadline:
                self._stop(FAILED, self._status)
            with suppress(OSError):  # even with nobody to tell, signals must be heeded
                self._relay()

    def _relay(self) -> None:
        with self._speaking:
            if self._log is None:
                return
            news = os.pread(self._log, os.fstat(self._log).st_size - self._relayed, self._relayed)
            self._relayed += len(news)
            for line in _FAILED_POLL.sub(b"", news).splitlines(keepends=True):
                if _REPORT_OF_LOSS.match(line):
                    self._stop(LOST, 1)
                os.write(self._stderr, line)

    def _on_error(
        self, kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> NoReturn:
        if _EXCHANGE_FAILED.search(str(error)):
            self._stop(LOST, 1)
        self._relay()
        sys.__excepthook__(kind, error, trace)
        self._stop(FAILED, 1)

    def _exit(self, status: str | int | None = None, /) -> NoReturn:
        self._status = status if isinstance(status, int) else int(status is not None)
        raise SystemExit(status)

    def _leave(self) -> None:
        """Wait for the others, as JAX would do later, while their loss is still seen."""
        import jax

        if self._status:
            self._deadline = monotonic() + GRACE_SECONDS
        with suppress(RuntimeError):  # which it has logged
            jax.distributed.shutdown()
        self._deadline = math.inf
        os.dup2(self._stderr, 2)
        self._relay()

    def _stop(self, cause: str, status: int) -> NoReturn:
        """An orderly exit would wait minutes for the others. Our files are whole or absent."""
        with self._speaking:
            try:
                restore = _RESTORE_TERMINAL if os.isatty(self._stderr) else ""
                os.write(self._stderr, f"{restore}error: {cause}; {ADVICE}\n".encode())
            finally:
                os._exit(status)


@cache
def the_watch() -> Watch:
    """A process has one set of signal handlers."""
    return Watch()
